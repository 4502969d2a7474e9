// The layers for volumes, which are [N,C,D,H,W] or [C,D,H,W]. An argument such as `stride` takes one number
// for all three axes, or {depth, height, width}. The other arguments mean what they do for images in layers.h
// and resize.h.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "tenon/layers.h"

namespace tenon {

/// Convolves `input` [N,C,D,H,W] with `weight` [K, C / groups, T, R, S], adds `bias` [K], and returns
/// [N,K,D',H',W'], which is contiguous.
Tensor conv3d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1, int64_t groups = 1);

namespace detail {
Tensor conv3d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                            IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                            int64_t groups);
}  // namespace detail

/// This overload takes "valid" or "same" as the `padding`.
template <std::convertible_to<std::string_view> Name>
Tensor conv3d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              const Name& padding, IntArrayRef dilation = 1, int64_t groups = 1) {
  return detail::conv3d_named_padding(input, weight, bias, stride, padding, dilation, groups);
}

/// Computes the transposed convolution of `input` [N,C,D,H,W] with `weight` [C, K / groups, T, R, S].
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                        IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef output_padding = 0,
                        int64_t groups = 1, IntArrayRef dilation = 1);

Tensor max_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
Tensor avg_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
Tensor adaptive_avg_pool3d(const Tensor& self, IntArrayRef output_size);

/// Resize `self` [N,C,D,H,W] to the depth, height and width `output_size`.
Tensor upsample_nearest3d(const Tensor& self, IntArrayRef output_size, std::optional<double> scales_d = {},
                          std::optional<double> scales_h = {}, std::optional<double> scales_w = {});
Tensor upsample_trilinear3d(const Tensor& self, IntArrayRef output_size, bool align_corners,
                            std::optional<double> scales_d = {}, std::optional<double> scales_h = {},
                            std::optional<double> scales_w = {});

/// These overloads take either `output_size` or `scale_factors`.
Tensor upsample_nearest3d(const Tensor& input, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_trilinear3d(const Tensor& input, OptionalIntArrayRef output_size, bool align_corners,
                            std::optional<ArrayRef<double>> scale_factors);

using Dropout3dFuncOptions = Dropout2dFuncOptions;

/// Zeroes whole channels of a volume with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout3d(const Tensor& input, const Dropout3dFuncOptions& options = {});

}  // namespace tenon
