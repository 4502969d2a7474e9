#pragma once

#include <cstdint>
#include <vector>

#include "ops/support/window.h"

namespace tenon {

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

/// How many windows of a pooling hold each input, along the axis where that is most. A map of them has that
/// many terms for each input, and above kMostOverlap it would dwarf the images.
double overlap_of(const Window& window, IntArrayRef input_sizes, IntArrayRef output_sizes);
inline constexpr double kMostOverlap = 32;

}  // namespace tenon
