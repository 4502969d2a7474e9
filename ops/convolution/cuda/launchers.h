// Each pass of a convolution is a matrix product whose factors are read in place from NHWC and KRSC tensors:
//
//                    rows            columns     depth
//   Forward          output pixels   filters     taps and channels
//   InputGrad        input pixels    channels    taps and filters
//   WeightGrad       taps, channels  filters     output pixels
//
// The host describes where each index leads, so the kernels know nothing of strides, padding or dilation.
#pragma once

#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda::convolution {

enum class Pass : uint8_t { Forward, InputGrad, WeightGrad };

/// A position in a tensor of images, or a move. Coordinates wrap around, so the padding lies beyond the
/// image's size on both sides.
struct Place {
  int64_t offset = 0;
  uint32_t row = 0;
  uint32_t column = 0;

  TENON_HD Place moved(const Place& step, uint32_t times = 1) const {
    return {offset + step.offset * times, row + step.row * times, column + step.column * times};
  }
};

/// An index of three digits, such as image, row and column, each of which moves through a tensor.
struct Axis {
  uint32_t count = 0;
  Divisor middle_size = Divisor();
  Divisor last_size = Divisor();
  Place origin = {};
  Place steps[3] = {};

  TENON_HD Place operator[](uint32_t index) const {
    const uint32_t last = last_size.take_remainder(index);
    const uint32_t middle = middle_size.take_remainder(index);
    return origin.moved(steps[0], index).moved(steps[1], middle).moved(steps[2], last);
  }
};

/// Element (i, k) of a group's matrix is at `outer[i].moved(depth[k])`.
struct Factor {
  const void* data = nullptr;
  Axis outer = {};
  Axis depth = {};
  int64_t group_step = 0;
  /// Whether the axis that runs along memory does so in aligned pieces of 16 bytes.
  bool aligned = false;
};

/// The output's columns are contiguous, with one group after another.
struct Product {
  Pass pass;
  Dtype dtype;
  uint32_t groups;
  /// The left factor is 0 outside images of this size.
  Factor left = {};
  uint32_t height = 0;
  uint32_t width = 0;
  Factor right = {};
  /// The weight gradient cuts the depth into pieces, and writes a dense matrix of the widened dtype for each.
  uint32_t pieces = 1;
  uint32_t piece_length = INT32_MAX;
  void* out = nullptr;
  Axis out_rows = {};
  /// Only in the forward.
  const void* bias = nullptr;
  bool rectified = false;

  TENON_HD uint32_t rows() const { return left.outer.count; }
  TENON_HD uint32_t columns() const { return right.outer.count; }
  TENON_HD uint32_t depth() const { return left.depth.count; }
  TENON_HD int64_t all_columns() const { return int64_t{groups} * columns(); }
  TENON_HD bool is_inside(const Place& place) const { return place.row < height && place.column < width; }
};

/// A block of the tiled kernels computes this many rows, and `tile_columns`.
inline constexpr int kTileRows = 128;

inline int tile_columns(const Product& job) {
  if (job.columns() <= 32 || job.dtype == kFloat64) return 32;
  return job.dtype != kFloat32 && (job.columns() - 1) % 128 >= 64 ? 128 : 64;
}

/// For float32 and float64.
void launch_on_cuda_cores(const Product& job);
/// For float16 and bfloat16.
void launch_on_tensor_cores(const Product& job);

/// Without tiles, for groups too small to fill one. A thread computes this many rows of one column.
inline constexpr int kDirectRows = 4;
void launch_direct(const Product& job);

/// Adds the pieces of a weight gradient in a fixed order, and writes the sum transposed.
void launch_piece_sums(const Product& job, Array weight_grad);

}  // namespace tenon::cuda::convolution
