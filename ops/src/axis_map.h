#pragma once

#include <cstdint>
#include <vector>

namespace tenon {

/// A sparse linear map along one axis of an image: each output is a weighted sum of some inputs.
/// Two of them express any average pooling, and their transposes its gradient.
struct AxisMap {
  struct Term {
    int64_t input;
    double weight;
  };

  int64_t input_size = 0;
  /// The terms of each output.
  std::vector<std::vector<Term>> outputs = {};

  AxisMap transposed() const;
};

}  // namespace tenon
