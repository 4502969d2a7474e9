#pragma once

#include "arrays.h"
#include "formula_ids.h"

namespace tenon::cuda {

/// What follows a library's product or convolution, in one pass over contiguous rows of `columns`.
struct BiasActivation {
  /// That of an Activation, or Copy.
  FormulaId formula;
  /// It may be the input.
  Array out = {};
  Array input = {};
  Array bias = {};
  /// If present, takes the activation's input.
  Array biased = {};
  int64_t count = 0;
  int64_t columns = 0;
};
void launch_bias_activation(const BiasActivation& job);

}  // namespace tenon::cuda
