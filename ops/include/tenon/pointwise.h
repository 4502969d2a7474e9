// Operators that work element by element. Operands broadcast, and their dtypes promote (see result_type).
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

#define TENON_UNARY_FUNCTIONS(name, Formula)                     \
  inline Tensor name(const Tensor& self) { return self.name(); } \
  inline Tensor& name##_(const Tensor& self) { return self.name##_(); }
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_FUNCTIONS)
TENON_UNARY_FUNCTIONS(square, )
#undef TENON_UNARY_FUNCTIONS

#define TENON_BINARY_FUNCTIONS(name, Formula)                                              \
  inline Tensor name(const Tensor& self, const Tensor& other) { return self.name(other); } \
  inline Tensor name(const Tensor& self, const Scalar& other) { return self.name(other); }
TENON_FOR_EACH_COMPARISON(TENON_BINARY_FUNCTIONS)
TENON_BINARY_FUNCTIONS(mul, )
TENON_BINARY_FUNCTIONS(div, )
TENON_BINARY_FUNCTIONS(pow, )
#undef TENON_BINARY_FUNCTIONS

/// `self + alpha * other`, and `self - alpha * other`.
inline Tensor add(const Tensor& self, const Tensor& other, const Scalar& alpha = 1) {
  return self.add(other, alpha);
}
inline Tensor add(const Tensor& self, const Scalar& other, const Scalar& alpha = 1) {
  return self.add(other, alpha);
}
inline Tensor sub(const Tensor& self, const Tensor& other, const Scalar& alpha = 1) {
  return self.sub(other, alpha);
}
inline Tensor sub(const Tensor& self, const Scalar& other, const Scalar& alpha = 1) {
  return self.sub(other, alpha);
}
Tensor pow(const Scalar& base, const Tensor& exponent);

#define TENON_OPERATORS(symbol, name)                                                   \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.name(b); } \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { return a.name(b); } \
  Tensor operator symbol(const Scalar& a, const Tensor& b);
#define TENON_FOR_EACH_OPERATOR_SYMBOL(X) \
  X(+, add) X(-, sub) X(*, mul) X(/, div) X(==, eq) X(!=, ne) X(<, lt) X(<=, le) X(>, gt) X(>=, ge)
TENON_FOR_EACH_OPERATOR_SYMBOL(TENON_OPERATORS)
#undef TENON_OPERATORS

/// NaN wins. Where the two are equal, each gets half the gradient.
inline Tensor maximum(const Tensor& self, const Tensor& other) { return self.maximum(other); }
inline Tensor minimum(const Tensor& self, const Tensor& other) { return self.minimum(other); }
inline Tensor clamp(const Tensor& self, const std::optional<Scalar>& min,
                    const std::optional<Scalar>& max = {}) {
  return self.clamp(min, max);
}
inline Tensor clamp_min(const Tensor& self, const Scalar& min) { return self.clamp_min(min); }
inline Tensor clamp_max(const Tensor& self, const Scalar& max) { return self.clamp_max(max); }

/// `self` where the bool tensor `condition` holds, and `other` elsewhere.
Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other);
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other);
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other);
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other);
inline Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value) {
  return self.masked_fill(mask, value);
}

inline Tensor logical_not(const Tensor& self) { return self.logical_not(); }
inline Tensor logical_and(const Tensor& self, const Tensor& other) { return self.logical_and(other); }
inline Tensor logical_or(const Tensor& self, const Tensor& other) { return self.logical_or(other); }
inline Tensor isnan(const Tensor& self) { return self.isnan(); }
inline Tensor isinf(const Tensor& self) { return self.isinf(); }
inline Tensor isfinite(const Tensor& self) { return self.isfinite(); }

/// Whether `|self - other| <= atol + rtol * |other|`, for each element or for all.
inline Tensor isclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                      bool equal_nan = false) {
  return self.isclose(other, rtol, atol, equal_nan);
}
inline bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                     bool equal_nan = false) {
  return self.allclose(other, rtol, atol, equal_nan);
}
/// Whether the shapes and all the elements are the same.
inline bool equal(const Tensor& self, const Tensor& other) { return self.equal(other); }

}  // namespace tenon
