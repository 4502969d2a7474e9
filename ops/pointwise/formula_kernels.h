// The kernels of all the pointwise operators, for any back end that can apply a formula.
#pragma once

#include "formula_ids.h"
#include "tenon/tensor.h"

namespace tenon {

/// Fills `out`, which is not empty, with a formula computed in float32, float64 or int64. The inputs
/// broadcast to it, may have any dtypes and strides, and may be 0-dimensional CPU tensors.
using FormulaDriver = void (*)(FormulaId formula, Dtype computed_in, const Tensor& out,
                               ArrayRef<const Tensor*> inputs, const FormulaParameters& parameters);

void add_formula_kernels(DeviceType type, FormulaDriver driver);

}  // namespace tenon
