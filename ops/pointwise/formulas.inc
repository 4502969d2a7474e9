// Each pointwise formula, written once for any value type V: a number, a SIMD pack, or a whole
// tensor (which turns the formula into its own reference). There is no include guard: this file is compiled
// once for each SIMD target, inside a namespace that supplies `select` and the elementary functions.

#include "ops/pointwise/formulas/unary.inc"

#include "ops/pointwise/formulas/trigonometric.inc"

#include "ops/pointwise/formulas/special.inc"

#include "ops/pointwise/formulas/combining.inc"

#include "ops/pointwise/formulas/activations.inc"

/// The backward of a unary formula, as a formula of two inputs.
template <class Formula>
struct BackwardOf {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .inputs = 2, .parameters = Formula::kTraits.parameters};
  template <class V, class... Parameters>
  TENON_HD static V forward(V dy, V saved, Parameters... parameters) {
    return Formula::backward(dy, saved, parameters...);
  }
};
