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

/// The positions that some outputs read along one axis: `first + output * stride + tap * dilation`.
struct AxisReads {
  int64_t first;
  int64_t outputs;
  int64_t stride;
  int64_t taps;
  int64_t dilation;

  int64_t span() const { return (outputs - 1) * stride + (taps - 1) * dilation + 1; }
  /// Whether they lie so far apart that a copy had better list each output's taps than cover the span.
  bool is_sparse() const { return span() > outputs * taps; }
  /// How many positions a copy holds, and which is the i-th.
  int64_t copied() const { return is_sparse() ? outputs * taps : span(); }
  int64_t position(int64_t i) const {
    return first + (is_sparse() ? i / taps * stride + i % taps * dilation : i);
  }
};

/// What a band of outputs reads of one image. It may reach past the edges.
struct Region {
  int64_t image;
  AxisReads rows;
  AxisReads columns;
  Span channels;

  int64_t floats() const { return detail::checked_numel({rows.copied(), columns.copied(), channels.size()}); }
};

/// Where the micro-kernel finds a region's values.
struct RegionView {
  /// In floats, from one output to the next and from one tap to the next.
  struct Steps {
    int64_t output;
    int64_t tap;
  };

  const float* origin;
  Steps rows;
  Steps columns;
};

/// The region in place if it lies inside the image and has all channels. Otherwise a copy in `buffer`, with
/// zeros outside the image, so that the micro-kernel never tests for an edge.
RegionView view_region(const Images& images, const Region& region, float* buffer);

}  // namespace tenon::cpu
