// Convolution, pooling and normalisation. Images are [N,C,H,W] or [C,H,W]; a size takes one number or two.
// The kernels work on channels-last memory, and a channels-last input gives a channels-last output.
#pragma once

#include <optional>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// `weight` is [K, C / groups, R, S] and `bias` [K]. The output is also channels-last if `weight` is.
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);

namespace detail {
Tensor conv2d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                            IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                            int64_t groups);
}

/// With `padding` "valid" or "same". (A template, so that a padding of 0 is never read as a null string.)
template <std::convertible_to<std::string_view> Name>
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              const Name& padding, IntArrayRef dilation = 1, int64_t groups = 1) {
  return detail::conv2d_named_padding(input, weight, bias, stride, padding, dilation, groups);
}

/// An empty `stride` means the kernel's size. Of equal maxima, the first gets the gradient.
Tensor max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
Tensor avg_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
/// Averages over whatever windows give `output_size`.
Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef output_size);

struct BatchNormFuncOptions {
  OptionalTensor weight = {};
  OptionalTensor bias = {};
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of `input` [N,C,...]. In training it uses the batch's statistics, and moves the
/// running ones, if given, toward them; otherwise it uses the running ones.
Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const BatchNormFuncOptions& options = {});

}  // namespace tenon
