// What the norms of [N,C,...] tensors share.
#pragma once

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {

/// Per-channel tensors have the input's dtype, or float32 beside a 16-bit input.
inline void check_per_channel(const Tensor& input,
                              std::initializer_list<std::pair<const char*, Tensor>> tensors) {
  check_floating("input", input);
  TENON_CHECK(input.dim() >= 2, "the input must be [N,C,...], got shape {}", input.sizes());
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) continue;
    TENON_CHECK(tensor.sizes() == IntArrayRef(input.size(1)),
                "an input of shape {} has {} channels, but '{}' has shape {}", input.sizes(), input.size(1),
                name, tensor.sizes());
    TENON_CHECK(tensor.device() == input.device(),
                "the tensors must be on one device, but 'input' is on {} and '{}' on {}", input.device(),
                name, tensor.device());
    if (tensor.dtype() != detail::widened(input.dtype())) check_same_dtype("input", input, name, tensor);
  }
}

/// The kernels read [N,C,...] contiguous, or with the channels innermost.
inline TensorSpec normalised_spec(const Tensor& input) {
  return spec_in_format(input.sizes(), input.dtype(), input.suggest_memory_format());
}

inline TensorSpec channel_spec(const Tensor& input) {
  return {.sizes = {input.size(1)}, .dtype = detail::widened(input.dtype())};
}

inline DimVector all_but_channels(const Tensor& input) {
  DimVector dims = {0};
  for (int64_t d = 2; d < input.dim(); ++d) dims.push_back(d);
  return dims;
}

/// A per-channel tensor, shaped to broadcast against `input`.
inline Tensor along_channels(const Tensor& values, const Tensor& input) {
  return widen(values).view(reduced_sizes(input.sizes(), all_but_channels(input), true));
}

/// The gradient rule of a norm that gives its output, a mean and a variance. `backward` is a built-in's
/// handle.
inline Backward norm_gradient(Recorder& recorder, const op::ChannelNormBackward& backward,
                              const Tensor& input, const Tensor& weight, double eps) {
  recorder.mark_non_differentiable(1);
  recorder.mark_non_differentiable(2);
  return [&backward, x = recorder.save(input), w = recorder.save(weight), mean = recorder.save_output(1),
          variance = recorder.save_output(2), eps](BackwardPass& pass) {
    auto [dx, dw, db] = backward(pass.grad(), pass[x], pass[mean], pass[variance], pass[w], eps);
    pass.set(0, std::move(dx));
    pass.set(1, std::move(dw));
    pass.set(2, std::move(db));
  };
}

}  // namespace tenon
