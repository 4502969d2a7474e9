// Which inputs a band of a convolution's outputs reads, and how a kernel gets at them.
#pragma once

#include "convolution.h"

namespace tenon::cpu {

/// The positions that some outputs read along one axis: `first + output * stride + tap * dilation`.
struct AxisReads {
  int64_t first;
  int64_t outputs;
  int64_t stride;
  int64_t taps;
  int64_t dilation;
  /// How many times more positions a copy may hold than are read.
  int64_t slack = 1;

  int64_t span() const { return (outputs - 1) * stride + (taps - 1) * dilation + 1; }
  /// Whether they lie so far apart that a copy had better list each output's taps than cover the span.
  bool is_sparse() const { return span() > outputs * taps * slack; }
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

struct Phase {
  Axis rows;
  Axis columns;

  int64_t taps() const { return std::ssize(rows.taps) * std::ssize(columns.taps); }
};

/// A pass that writes each pixel of `result` as a sum over taps of `source`: the forward pass, or the input's
/// gradient. With a stride, the input's pixels fall into phases, each reached by its own taps. Taking the
/// phases one by one spends no work on the zeros that an upsampled gradient would hold.
struct Sweep {
  static Sweep forward(const Convolution& convolution);
  static Sweep backward(const Convolution& convolution);

  /// Bands count rows of the first phase, which has the most. These are the result's rows in a band of that
  /// image, counted on from one image to the next.
  Span result_rows(int64_t image, Span band) const {
    const int64_t step = phases[0].rows.step;
    return Span{band.begin * step, std::min(band.end * step, result.height)}.shifted(image * result.height);
  }

  const Images& result;
  const Images& source;
  std::vector<Phase> phases;
};

/// What a band of outputs reads of one image. It may reach past the edges.
struct Region {
  Region(const Images& images, int64_t image, AxisReads rows, AxisReads columns, Span channels);

  int64_t pixels() const { return detail::checked_numel({rows.copied(), columns.copied()}); }

  const Images& images;
  int64_t image;
  AxisReads rows;
  AxisReads columns;
  Span channels;
};

/// Where a kernel finds a region's values, with the channels last.
struct RegionView {
  /// In bytes, from one output to the next and from one tap to the next.
  struct Steps {
    int64_t output;
    int64_t tap;
  };

  /// Of a copy at `origin`, with that many bytes a pixel.
  static RegionView of_copy(const Region& region, const char* origin, int64_t pixel_bytes);

  const char* origin;
  Steps rows;
  Steps columns;
};

/// Copies the region to `pixels`, which is [pixel][channel] with no gaps between pixels. Positions outside
/// the image and any further channels get zeros, so that a kernel never tests for an edge.
void copy_region(const MatrixRef& pixels, const Region& region);

/// The region as values of that dtype, `pitch` to a pixel: in place if it can be, and else a copy. The
/// copy is number `slot` of `slots` regions of one size that are held together.
RegionView view_region(const Region& region, Dtype dtype, int64_t pitch, int64_t slot = 0, int64_t slots = 1);

}  // namespace tenon::cpu
