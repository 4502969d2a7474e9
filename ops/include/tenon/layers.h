// Convolution, pooling and embedding. Sequences are [N,C,L] or [C,L], and images are [N,C,H,W] or [C,H,W].
// For images, an argument such as `stride` takes one number for both axes, or {height, width}. The kernels
// work on channels-last memory, and a channels-last input gives a channels-last output.
#pragma once

#include <optional>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// Convolves `input` [N,C,H,W] with `weight` [K, C / groups, R, S], adds `bias` [K], and returns [N,K,H',W'].
/// R and S are the kernel's height and width. The output is channels-last if the input or the weight is.
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);

/// Sets, for all threads, whether the CPU may compute 3x3 and 5x5 convolutions with Winograd's algorithm. On
/// by default. The algorithm is about twice as fast, but its error is around 1e-6 of the largest output, and
/// outputs that should be exactly equal may differ.
void set_winograd_enabled(bool enabled);
bool winograd_enabled();

/// Convolves `input` [N,C,L] with `weight` [K, C / groups, S], adds `bias` [K], and returns [N,K,L'].
Tensor conv1d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);

namespace detail {
Tensor conv1d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                            IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                            int64_t groups);
Tensor conv2d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                            IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                            int64_t groups);
}  // namespace detail

/// These overloads take "valid" or "same" as the `padding`. They are templates so that a padding of 0 is
/// never read as a null string.
template <std::convertible_to<std::string_view> Name>
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              const Name& padding, IntArrayRef dilation = 1, int64_t groups = 1) {
  return detail::conv2d_named_padding(input, weight, bias, stride, padding, dilation, groups);
}
template <std::convertible_to<std::string_view> Name>
Tensor conv1d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              const Name& padding, IntArrayRef dilation = 1, int64_t groups = 1) {
  return detail::conv1d_named_padding(input, weight, bias, stride, padding, dilation, groups);
}

/// Computes the transposed convolution of `input` [N,C,H,W] with `weight` [C, K / groups, R, S], adds `bias`
/// [K], and returns [N,K,H',W']. A strided convolution maps several sizes to the same size, so
/// `output_padding` chooses among them by adding rows and columns at the end of the output.
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                        IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef output_padding = 0,
                        int64_t groups = 1, IntArrayRef dilation = 1);

/// Takes the maximum of each window of `self` [N,C,H,W], and returns [N,C,H',W']. An empty `stride` means the
/// kernel size. If a window has several equal maxima, the first one gets the gradient.
Tensor max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
/// Averages each window of `self` [N,C,H,W], and returns [N,C,H',W']. An empty `stride` means the kernel
/// size. Padding counts as zeros in the average, unless `count_include_pad` is false.
Tensor avg_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
/// Averages `self` [N,C,H,W] over windows that are chosen so that the result's height and
/// width are `output_size`.
Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef output_size);

/// The one-dimensional forms of the three pooling functions above, which map [N,C,L] to [N,C,L'].
Tensor max_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
Tensor avg_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Tensor adaptive_avg_pool1d(const Tensor& self, IntArrayRef output_size);

/// If `training` is false, dropout2d neither drops nor scales anything.
struct Dropout2dFuncOptions {
  double p = 0.5;
  bool training = true;
};

/// Zeroes whole channels of `input` [N,C,...] with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options = {});

/// Looks up `indices` [...] in `weight` [rows, width], and returns [..., width]. Row `padding_idx` gets no
/// gradient. With `scale_grad_by_freq`, each row's gradient is divided by the number of times that the row
/// occurs in `indices`. Tenon has no sparse gradients, so `sparse` must be false.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1,
                 bool scale_grad_by_freq = false, bool sparse = false);
/// Rescales, in place, each row of `self` [rows, width] that `indices` lists and whose norm exceeds
/// `max_norm`, so that its norm becomes `max_norm`. Autograd does not record the change.
Tensor& embedding_renorm_(Tensor& self, const Tensor& indices, double max_norm, double norm_type);

}  // namespace tenon
