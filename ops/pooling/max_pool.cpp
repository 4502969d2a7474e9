// Max pooling. Beside the maxima it gives the tap that won each window, as int32, for the backward to follow.

#include <cmath>
#include <limits>

#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/window.h"

namespace tenon {
namespace {

// The kernels count taps in floats.
constexpr int64_t kMaxTaps = int64_t{1} << 24;

Scalar lowest_of(Dtype dtype) {
  return detail::visit_dtype(dtype, []<class T>() -> Scalar {
    if constexpr (std::is_integral_v<T>) return std::numeric_limits<T>::lowest();
    return -INFINITY;
  });
}

op::TensorPair max_pool_reference(const Tensor& input, const Window& window) {
  const DimVector sizes = window.output_sizes(input.sizes());
  // A dilated window can miss the input altogether; it keeps these values.
  const Tensor best = input.new_full(sizes, lowest_of(input.dtype()));
  const Tensor winner = input.new_full(sizes, -1, kInt32);
  for_each_tap(window, input, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
    const Tensor wins = logical_or(outputs(winner) < 0, logical_or(inputs > outputs(best), inputs.isnan()));
    outputs(best).copy_(where(wins, inputs, outputs(best)));
    outputs(winner).masked_fill_(wins, tap);
  });
  return {best, winner};
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& winner, IntArrayRef input_sizes,
                          const Window& window) {
  check_floating("grad", grad);
  check_sizes("grad", grad, window.output_sizes(input_sizes));
  check_sizes("winner", winner, grad.sizes());
  TENON_CHECK(winner.dtype() == kInt32,
              "'winner', which holds the position of each window's maximum, must be int32, got {}",
              winner.dtype());
  return spec_in_format(input_sizes, grad.dtype(), grad.suggest_memory_format());
}

Tensor backward_reference(const Tensor& grad, const Tensor& winner, IntArrayRef input_sizes,
                          const Window& window) {
  const Tensor dx = grad.new_zeros(input_sizes, detail::widened(grad.dtype()));
  for_each_tap(window, dx, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
    inputs.add_(where(outputs(winner) == tap, outputs(grad), 0));
  });
  return dx.to(grad.dtype());
}

}  // namespace

void declare_max_pool() {
  op::max_pool2d.declare({
      .name = "tenon::max_pool2d",
      .arguments = {"input", "window"},
      .shape =
          [](const Tensor& input, const Window& window) {
            const DimVector sizes = window.output_sizes(input.sizes());
            TENON_CHECK(input.dtype() != kBool, "this operator is not defined for bools");
            TENON_CHECK(window.taps() <= kMaxTaps, "the pooling window can have at most {} elements, got {}",
                        kMaxTaps, window.taps());
            return std::array{spec_in_format(sizes, input.dtype(), input.suggest_memory_format()),
                              spec_in_format(sizes, kInt32, MemoryFormat::ChannelsLast)};
          },
      .reference = max_pool_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Window& window) {
            return [winner = recorder.save_output(1), format = input.suggest_memory_format(),
                    window](BackwardPass& pass) {
              pass.set(0, op::max_pool2d_backward(pass.without_curvature(pass.grad()).contiguous(format),
                                                  pass[winner], pass.input_sizes(0), window));
            };
          },
  });
  declare_through_reference(op::max_pool2d_backward, "tenon::max_pool2d_backward",
                            {"grad", "winner", "input_size", "window"}, backward_shape, backward_reference);
}

Tensor max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return on_images("max_pool2d", self, [&](const Tensor& images) {
    return std::get<0>(
        op::max_pool2d(images, Window::for_pooling(kernel_size, stride, padding, dilation, ceil_mode)));
  });
}

Tensor max_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef dilation, bool ceil_mode) {
  return on_sequences("max_pool1d", self, [&](const Tensor& images) {
    check_floating("self", self);
    return max_pool2d(images, with_rows(1, "kernel size", kernel_size), with_rows(1, "stride", stride),
                      with_rows(0, "padding", padding), with_rows(1, "dilation", dilation), ceil_mode);
  });
}

}  // namespace tenon
