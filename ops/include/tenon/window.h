// The arguments that describe convolution, pooling and resampling to their kernels. See docs/backends.md.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A run of positions.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  Span shifted(int64_t by) const { return {begin + by, end + by}; }
};

/// A window along one axis. Tap t of output o reads input `o * stride - padding + t * dilation`.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t input_of(int64_t output, int64_t tap) const { return output * stride - padding + tap * dilation; }
  int64_t reach() const { return (taps - 1) * dilation + 1; }
  /// The taps of `output` that fall inside the input.
  Span taps_inside(int64_t output, int64_t input_size) const;
  /// The outputs whose `tap` falls inside the input.
  Span outputs_inside(int64_t tap, int64_t input_size, int64_t output_size) const;
};

struct Window {
  WindowAxis rows = {};
  WindowAxis columns = {};
  /// Keep a last window that only partly fits.
  bool ceil_mode = false;

  /// From arguments that each hold one number, or one for rows and one for columns.
  static Window from(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation);
  /// The same, with the rules of pooling: the stride defaults to the kernel's size.
  static Window for_pooling(IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                            IntArrayRef dilation, bool ceil_mode);

  int64_t taps() const { return rows.taps * columns.taps; }
  /// The output's shape for an input of shape [N,C,H,W]. Throws if the window is ill-formed or does not fit.
  DimVector output_sizes(IntArrayRef input_sizes) const;
};

/// A sparse linear map along one axis of an image: each output is a weighted sum of some inputs.
/// Two of them express any average pooling or interpolation, and their transposes its gradient.
struct AxisMap {
  struct Term {
    int64_t input;
    double weight;
  };

  /// A map has a list for each output, even when the batch is empty.
  static constexpr int64_t kLargestOutput = int64_t{1} << 24;

  int64_t input_size = 0;
  /// The terms of each output.
  std::vector<std::vector<Term>> outputs = {};

  /// Averages over the windows of adaptive pooling. For equal sizes that is the identity.
  static AxisMap adaptive_average(int64_t input_size, int64_t output_size);
  AxisMap transposed() const;
};

}  // namespace tenon
