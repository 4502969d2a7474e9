#pragma once

#include <cstdint>

#include "ops/pointwise/formulas.h"
#include "tenon/dtype.h"

namespace tenon::cpu {

/// Applies a formula to `count` contiguous elements. `inputs` holds three pointers, null where the formula
/// takes fewer. `out` may be one of them.
using FormulaLoop = void (*)(void* out, const void* const* inputs, const FormulaParameters& parameters,
                             int64_t count);

/// The loop for float32 (with SIMD), float64, int64 or bool; null outside the formula's domain. No other
/// dtype has loops: the driver converts.
FormulaLoop formula_loop(FormulaId formula, Dtype dtype);

/// A float32 formula of one input and no constants.
inline void apply_formula(FormulaId formula, float* out, const float* in, int64_t count) {
  const void* const inputs[] = {in, nullptr, nullptr};
  formula_loop(formula, kFloat32)(out, inputs, {}, count);
}

}  // namespace tenon::cpu
