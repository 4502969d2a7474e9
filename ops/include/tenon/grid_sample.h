// Sampling images and volumes at arbitrary points. A point is (x, y) or (x, y, z), so its coordinates run
// along the width, the height and the depth, in that order. Each goes from -1 to 1 across the input.
#pragma once

#include <string>

#include "tenon/tensor.h"

namespace tenon {

struct GridSampleFuncOptions {
  /// "bilinear", which is trilinear for volumes; "nearest"; or, for images only, "bicubic".
  std::string mode = "bilinear";
  /// What lies outside the input: "zeros", "border" or "reflection".
  std::string padding_mode = "zeros";
  /// If true, -1 and 1 are the centres of the outermost pixels. Otherwise they are their outer edges.
  bool align_corners = false;
};

/// Samples `input` [N,C,H,W] at the points `grid` [N,H',W',2], and returns [N,C,H',W']. For volumes, the
/// shapes are [N,C,D,H,W] and [N,D',H',W',3]. A point with a NaN or infinite coordinate gives NaN, except
/// that the padding mode "border" moves an infinite coordinate to the border.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleFuncOptions& options = {});
/// LibTorch's positional form. The modes are numbered from 0, in the order in which the options list them.
Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t interpolation_mode, int64_t padding_mode,
                    bool align_corners);

struct AffineGridFuncOptions {
  bool align_corners = false;
};

/// Returns the grid with which `grid_sample` applies the affine maps `theta` [N,2,3] and gives images of the
/// shape `size`. For volumes, `theta` is [N,3,4].
Tensor affine_grid(const Tensor& theta, IntArrayRef size, const AffineGridFuncOptions& options = {});
/// LibTorch's positional form.
Tensor affine_grid_generator(const Tensor& theta, IntArrayRef size, bool align_corners);

}  // namespace tenon
