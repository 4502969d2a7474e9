// Changing the size of sequences, images and volumes: by padding them, or by interpolation.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// `pad` holds a (before, after) pair for each dimension from the last backwards; negative amounts crop.
/// "constant" fills with `value`. "reflect", "replicate" and "circular" pad one to three dimensions, which
/// must be all but the first one or two.
Tensor pad(const Tensor& self, IntArrayRef pad, std::string_view mode = "constant",
           std::optional<double> value = {});

/// One number for all axes, a list with one for each, or nothing.
template <class T>
struct PerAxis : std::vector<T> {
  PerAxis() = default;
  PerAxis(std::nullopt_t /*absent*/) {}
  PerAxis(T all) : std::vector<T>(1, all) {}
  PerAxis(std::initializer_list<T> each) : std::vector<T>(each) {}
  PerAxis(ArrayRef<T> each) : std::vector<T>(each.vec()) {}
  PerAxis(std::vector<T> each) : std::vector<T>(std::move(each)) {}
};

/// The size that `interpolate` gives, and its filter.
struct InterpolateOptions {
  /// Give one of these two.
  PerAxis<int64_t> size = {};
  PerAxis<double> scale_factor = {};
  /// "nearest", "nearest-exact" or "area"; "linear" for [N,C,L]; "bilinear", "bicubic" or "lanczos" for
  /// [N,C,H,W]; "trilinear" for [N,C,D,H,W].
  std::string mode = "nearest";
  /// Whether the centres of the corner pixels coincide, not their outer edges.
  std::optional<bool> align_corners = {};
  /// Whether positions follow the ratio of the rounded sizes, not `scale_factor`.
  std::optional<bool> recompute_scale_factor = {};
  /// Whether the filter widens when shrinking. For images only; "lanczos" needs it.
  bool antialias = false;
};

/// Resamples all dimensions after the first two.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// Of [N,C,H,W]. The scales, if given, place the outputs; otherwise the ratio of the sizes does.
Tensor upsample_nearest2d(const Tensor& self, IntArrayRef output_size, std::optional<double> scales_h = {},
                          std::optional<double> scales_w = {});
Tensor upsample_bilinear2d(const Tensor& self, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scales_h = {}, std::optional<double> scales_w = {});

/// With either two sizes or two factors.
Tensor upsample_nearest2d(const Tensor& input, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_bilinear2d(const Tensor& input, OptionalIntArrayRef output_size, bool align_corners,
                           std::optional<ArrayRef<double>> scale_factors);

}  // namespace tenon
