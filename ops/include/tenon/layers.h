// Convolution, pooling and embedding. Sequences are [N,C,L] or [C,L]. Images are [N,C,H,W] or [C,H,W], and a
// size for them takes one number or two.
// The kernels work on channels-last memory, and a channels-last input gives a channels-last output.
#pragma once

#include <optional>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// `weight` is [K, C / groups, R, S] and `bias` [K]. The output is also channels-last if `weight` is.
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);

/// Whether the CPU may compute 3x3 and 5x5 convolutions by Winograd's transform, on every thread. It is on by
/// default: about twice as fast, with errors of some 1e-6 of the largest result, and outputs that should tie
/// may not.
void set_winograd_enabled(bool enabled);
bool winograd_enabled();

/// `weight` is [K, C / groups, S].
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

/// With `padding` "valid" or "same". (A template, so that a padding of 0 is never read as a null string.)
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

/// The transpose of conv2d. `weight` is [C, K / groups, R, S]; `output_padding` adds rows and columns at the
/// end, to choose among the sizes that a strided convolution maps to the input's.
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                        IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef output_padding = 0,
                        int64_t groups = 1, IntArrayRef dilation = 1);

/// An empty `stride` means the kernel's size. Of equal maxima, the first gets the gradient.
Tensor max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
/// An empty `stride` means the kernel's size. Padding counts as zeros unless `count_include_pad` is false.
Tensor avg_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
/// Averages over whatever windows give `output_size`.
Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef output_size);

/// The same three along the length of a sequence.
Tensor max_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
Tensor avg_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Tensor adaptive_avg_pool1d(const Tensor& self, IntArrayRef output_size);

/// Without `training`, nothing is dropped or scaled.
struct Dropout2dFuncOptions {
  double p = 0.5;
  bool training = true;
};

/// Zeroes whole channels of `input` [N,C,...] with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options = {});

/// The rows of `weight` [rows, width] that `indices` lists, as [..., width]. Row `padding_idx` gets no
/// gradient, and `scale_grad_by_freq` divides each row's by the number of times that it is listed.
/// Tenon has no sparse gradients, so `sparse` must be false.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1,
                 bool scale_grad_by_freq = false, bool sparse = false);
/// Shrinks each listed row whose norm is above `max_norm` to that norm. Autograd does not follow this.
Tensor& embedding_renorm_(Tensor& self, const Tensor& indices, double max_norm, double norm_type);

}  // namespace tenon
