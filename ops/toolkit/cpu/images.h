// Channels-last float32 images, as the convolution and pooling kernels see them.
#pragma once

#include "kernel_support.h"
#include "ops/support/window.h"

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

  /// Rows counted on from image to image, as far as there are any.
  ArrayRef<float> rows(Span span) const {
    const int64_t end = std::min(span.end, count * height);
    const int64_t begin = std::min(span.begin, end);
    return {pixel(0, begin, 0), static_cast<size_t>(offset(0, end - begin, 0))};
  }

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

/// Along one axis: output `first + i * step`, for i below `count`, reads source `i * stride + offset` through
/// each tap. The offsets rise evenly.
struct Axis {
  struct Tap {
    int64_t index;  // in the filter
    int64_t offset;
  };
  std::vector<Tap> taps = {};
  int64_t stride = 1;
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;

  AxisReads reads_of(Span outputs) const {
    // A phase without taps still has zeros to write. It is given one position, which it never reads.
    if (taps.empty()) return {0, 1, 0, 1, 1};
    const int64_t spacing = taps.size() > 1 ? taps[1].offset - taps[0].offset : 1;
    return {outputs.begin * stride + taps[0].offset, outputs.size(), stride, std::ssize(taps), spacing};
  }
};

Axis forward_axis(const WindowAxis& window, int64_t output_size);

/// For the gradient of `input`. With a stride, the inputs fall into phases, each reached by its own taps.
/// Taking the phases one by one spends no work on the zeros that an upsampled gradient would hold.
void for_each_phase(const Window& window, const Images& input,
                    const std::function<void(const Axis& rows, const Axis& columns)>& body);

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
