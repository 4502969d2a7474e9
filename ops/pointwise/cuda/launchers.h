#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/pointwise/formula_ids.h"
#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda {

/// Operand 0 of the walk is the output.
struct Pointwise {
  /// An input without data is a constant.
  struct Input {
    /// A constant has a dtype too.
    Array array = {};
    double real = 0;
    int64_t integer = 0;
  };

  FormulaId formula;
  FormulaParameters parameters = {};
  Walk walk = {};
  Array out = {};
  Input inputs[3] = {};
  int input_count = 0;
  Fault* fault = nullptr;
};
void launch_pointwise(const Pointwise& job, Dtype computed_in);

}  // namespace tenon::cuda
