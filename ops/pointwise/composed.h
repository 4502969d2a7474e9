// A formula's value type for whole tensors. Evaluating a formula on it composes the operator from others.
#pragma once

#include "formulas.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon::composed {

struct Composed {
  Tensor value;

  Composed(Tensor tensor) : value(std::move(tensor)) {}
  explicit Composed(const Scalar& number) : value(wrap_number(number)) {}
  Composed operator-() const { return value.neg(); }
};

#define TENON_COMPOSED_OPERATOR(symbol, name) \
  inline Composed operator symbol(const Composed& a, const Composed& b) { return a.value.name(b.value); }
TENON_FOR_EACH_OPERATOR_SYMBOL(TENON_COMPOSED_OPERATOR)
#undef TENON_COMPOSED_OPERATOR
#define TENON_COMPOSED_FUNCTION(name, Formula) \
  inline Composed name(const Composed& x) { return x.value.name(); }
TENON_FOR_EACH_UNARY_OP(TENON_COMPOSED_FUNCTION)
#undef TENON_COMPOSED_FUNCTION

inline Composed select(const Composed& condition, const Composed& a, const Composed& b) {
  return where(condition.value, a.value, b.value);
}
inline Composed is_nan(const Composed& x) { return x.value.isnan(); }
inline Composed pow(const Composed& a, const Composed& b) { return a.value.pow(b.value); }
inline Composed atan2(const Composed& a, const Composed& b) { return a.value.atan2(b.value); }
inline Composed fmod(const Composed& a, const Composed& b) { return a.value.fmod(b.value); }

// These are elementary functions to a kernel, but no primitives.
inline Composed binary_exp(const Composed& x) { return tenon::pow(2, x.value); }
// The logarithms go through float64, so that a power of the base gives a whole number.
inline Composed binary_log(const Composed& x) {
  return (x.value.to(kFloat64).log() / std::numbers::ln2).to(x.value);
}
inline Composed decimal_log(const Composed& x) {
  return (x.value.to(kFloat64).log() / std::numbers::ln10).to(x.value);
}
inline Composed normal_cdf(const Composed& x) { return ((x.value / std::numbers::sqrt2).erf() + 1) * 0.5; }
inline Composed quotient(const Composed& a, const Composed& b) {
  return a.value.is_floating_point() ? a.value / b.value : op::trunc_divide(a.value, b.value);
}
inline Composed nearest_even(const Composed& x) {
  if (!x.value.is_floating_point()) return x;
  const Tensor below = x.value.floor();
  const Tensor excess = x.value - below;
  return where((excess > 0.5) | ((excess == 0.5) & (below.fmod(2) != 0)), below + 1, below);
}

inline Composed operand(const Tensor& tensor, Dtype dtype) { return tensor.to(detail::widened(dtype)); }
inline Composed operand(double constant, Dtype dtype) {
  return Composed(number_in(detail::widened(dtype), constant));
}

/// A formula's result in `dtype`, computed as a kernel would: on operands of the widened dtype.
template <class Formula, class... Operands>
Tensor evaluate(Dtype dtype, const Operands&... operands) {
  return Formula::forward(operand(operands, dtype)...).value.to(dtype);
}

}  // namespace tenon::composed
