#pragma once

#include <cstdint>

#include "ops/pointwise/formulas.h"
#include "tenon/dtype.h"

namespace tenon::cpu {

/// Applies a formula to `count` contiguous elements. `inputs` holds three pointers, null where the formula
/// takes fewer. `out` may be one of them. Bit i of `splats` says that input i is the same for every element;
/// it then points to kSplatLength copies of its value. Only the loops of floating-point dtypes take splats.
using FormulaLoop = void (*)(void* out, const void* const* inputs, const FormulaParameters& parameters,
                             int64_t count, unsigned splats);
inline constexpr int64_t kSplatLength = 16;

/// The loop for bfloat16, float32, float64, int64 or bool; null outside the formula's domain. No other dtype
/// has loops: the driver converts.
FormulaLoop formula_loop(FormulaId formula, Dtype dtype);
/// The same for int64 or bool.
FormulaLoop integer_loop(FormulaId formula, Dtype dtype);

/// A formula of one input and no constants, on contiguous values of any floating-point dtype.
void apply_formula(FormulaId formula, Dtype dtype, void* out, const void* in, int64_t count);

}  // namespace tenon::cpu
