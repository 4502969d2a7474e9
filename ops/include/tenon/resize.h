// Changing the size of sequences, images and volumes: by padding them, or by interpolation.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// Pads `self`. `pad` holds a (before, after) pair for each padded dimension, starting from the last
/// dimension, and negative amounts crop. The mode "constant" fills with `value`. The modes
/// "reflect", "replicate" and "circular" pad one to three dimensions, and must leave exactly one or
/// two leading dimensions unpadded.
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

/// The output size and the filter of `interpolate`.
struct InterpolateOptions {
  /// Give exactly one of `size` and `scale_factor`.
  PerAxis<int64_t> size = {};
  PerAxis<double> scale_factor = {};
  /// "nearest", "nearest-exact" or "area"; "linear" for [N,C,L]; "bilinear", "bicubic" or "lanczos" for
  /// [N,C,H,W]; "trilinear" for [N,C,D,H,W].
  std::string mode = "nearest";
  /// If true, the centres of the input's and the output's corner pixels coincide.
  /// Otherwise their outer edges do.
  std::optional<bool> align_corners = {};
  /// If true, sampling positions are computed from the ratio of the rounded sizes instead
  /// of from `scale_factor`.
  std::optional<bool> recompute_scale_factor = {};
  /// Widens the filter when downsampling, to avoid aliasing. It applies only to images, and
  /// "lanczos" requires it.
  bool antialias = false;
};

/// Resamples all dimensions of `input` [N,C,...] after the first two.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// Resize `self` [N,C,H,W] to the height and width `output_size`. The sampling positions are computed from
/// the scales if they are given, and otherwise from the ratio of the sizes.
Tensor upsample_nearest2d(const Tensor& self, IntArrayRef output_size, std::optional<double> scales_h = {},
                          std::optional<double> scales_w = {});
Tensor upsample_bilinear2d(const Tensor& self, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scales_h = {}, std::optional<double> scales_w = {});

/// These overloads take either `output_size` or `scale_factors`, each as {height, width}.
Tensor upsample_nearest2d(const Tensor& input, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_bilinear2d(const Tensor& input, OptionalIntArrayRef output_size, bool align_corners,
                           std::optional<ArrayRef<double>> scale_factors);

}  // namespace tenon
