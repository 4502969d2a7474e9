// Channels-last float32 images, as the convolution and pooling kernels see them.
#pragma once

#include "kernel_support.h"
#include "window.h"

namespace tenon::cpu {

struct Images {
  /// `tensor` is [N,C,H,W] and channels-last, and must outlive this.
  explicit Images(const Tensor& tensor)
      : data(elements(tensor)),
        count(tensor.size(0)),
        channels(tensor.size(1)),
        height(tensor.size(2)),
        width(tensor.size(3)) {}

  int64_t offset(int64_t image, int64_t row, int64_t column) const {
    return ((image * height + row) * width + column) * channels;
  }
  float* pixel(int64_t image, int64_t row, int64_t column) const { return data + offset(image, row, column); }

  float* data;
  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
};

/// A part of one image, which may reach past its edges.
struct Region {
  int64_t image;
  Span rows;
  Span columns;
  Span channels;

  int64_t floats() const { return rows.size() * columns.size() * channels.size(); }
};

/// Where the micro-kernel finds a region's values.
struct RegionView {
  const float* origin;
  int64_t row_step;
  int64_t pixel_step;
};

/// The region in place if it lies inside the image and has all channels. Otherwise a copy in `buffer`, with
/// zeros outside the image, so that the micro-kernel never tests for an edge.
RegionView view_region(const Images& images, const Region& region, float* buffer);

}  // namespace tenon::cpu
