// Operators that work element by element. Operands broadcast, and their dtypes promote (see result_type).
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

// Defines `exp(x)`, the in-place `exp_(x)` and so on; tenon/detail/pointwise_list.h has the names. Integer
// inputs give float32, except in neg, abs, sign, relu, square and the rounding functions; `frac` rejects
// integers. `round` rounds ties to the even integer.
#define TENON_UNARY_FUNCTIONS(name, Formula)                     \
  inline Tensor name(const Tensor& self) { return self.name(); } \
  inline Tensor& name##_(const Tensor& self) { return self.name##_(); }
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_FUNCTIONS)
TENON_UNARY_FUNCTIONS(square, )
#undef TENON_UNARY_FUNCTIONS
/// Rounds to `decimals` decimal places. A negative count rounds to tens, hundreds and so on.
inline Tensor round(const Tensor& self, int64_t decimals) { return self.round(decimals); }
inline Tensor& round_(const Tensor& self, int64_t decimals) { return self.round_(decimals); }

/// Replaces NaN and the infinities. By default NaN becomes 0, and the infinities become the dtype's largest
/// and lowest finite values.
inline Tensor nan_to_num(const Tensor& self, std::optional<double> nan = {},
                         std::optional<double> posinf = {}, std::optional<double> neginf = {}) {
  return self.nan_to_num(nan, posinf, neginf);
}
inline Tensor& nan_to_num_(const Tensor& self, std::optional<double> nan = {},
                           std::optional<double> posinf = {}, std::optional<double> neginf = {}) {
  return self.nan_to_num_(nan, posinf, neginf);
}

// Defines `mul(x, y)` and so on, where y is a tensor or a number. Comparisons return bool tensors, and `div`
// of integers returns float32. The result of `remainder` has the sign of `other`, and the result of `fmod`
// has the sign of `self`. `xlogy` is `self * log(other)`, or 0 where `self` is 0 and `other` is not NaN.
#define TENON_BINARY_FUNCTIONS(name, Formula)                                              \
  inline Tensor name(const Tensor& self, const Tensor& other) { return self.name(other); } \
  inline Tensor name(const Tensor& self, const Scalar& other) { return self.name(other); }
TENON_FOR_EACH_COMPARISON(TENON_BINARY_FUNCTIONS)
TENON_FOR_EACH_EXACT_OP(TENON_BINARY_FUNCTIONS)
TENON_BINARY_FUNCTIONS(mul, )
TENON_BINARY_FUNCTIONS(div, )
TENON_BINARY_FUNCTIONS(pow, )
TENON_BINARY_FUNCTIONS(xlogy, )
TENON_BINARY_FUNCTIONS(xlogy_, )
TENON_BINARY_FUNCTIONS(clamp_min, )
TENON_BINARY_FUNCTIONS(clamp_min_, )
TENON_BINARY_FUNCTIONS(clamp_max, )
TENON_BINARY_FUNCTIONS(clamp_max_, )
#undef TENON_BINARY_FUNCTIONS

/// These overloads take the number as the first operand.
Tensor pow(const Scalar& base, const Tensor& exponent);
Tensor xlogy(const Scalar& self, const Tensor& other);
Tensor remainder(const Scalar& self, const Tensor& other);
inline Tensor bitwise_and(const Scalar& self, const Tensor& other) { return other.bitwise_and(self); }
inline Tensor bitwise_or(const Scalar& self, const Tensor& other) { return other.bitwise_or(self); }
inline Tensor bitwise_xor(const Scalar& self, const Tensor& other) { return other.bitwise_xor(self); }
/// Inverts every bit. `self` must be an integer or bool tensor.
inline Tensor bitwise_not(const Tensor& self) { return self.bitwise_not(); }

/// Divides and rounds the quotient. `rounding_mode` is "floor" or "trunc". Integer division by 0 is an error.
inline Tensor div(const Tensor& self, const Tensor& other, std::optional<std::string_view> rounding_mode) {
  return self.div(other, rounding_mode);
}
inline Tensor div(const Tensor& self, const Scalar& other, std::optional<std::string_view> rounding_mode) {
  return self.div(other, rounding_mode);
}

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

/// Returns the angle of the point with x = `other` and y = `self`, from -pi to pi.
inline Tensor atan2(const Tensor& self, const Tensor& other) { return self.atan2(other); }
/// Computes `self + weight * (end - self)`. The result is exact for weights of 0 and 1.
inline Tensor lerp(const Tensor& self, const Tensor& end, const Scalar& weight) {
  return self.lerp(end, weight);
}
inline Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight) {
  return self.lerp(end, weight);
}
/// `self + value * tensor1 * tensor2`, and `self + value * tensor1 / tensor2`.
inline Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                      const Scalar& value = 1) {
  return self.addcmul(tensor1, tensor2, value);
}
inline Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                      const Scalar& value = 1) {
  return self.addcdiv(tensor1, tensor2, value);
}

// The C++ operators, which accept a number on either side. `%` is `remainder`. `==` compares elementwise and
// returns a tensor; use `equal` to get one bool.
#define TENON_OPERATORS(symbol, name)                                                   \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.name(b); } \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { return a.name(b); } \
  Tensor operator symbol(const Scalar& a, const Tensor& b);
// clang-format off
#define TENON_FOR_EACH_OPERATOR_SYMBOL(X) \
  X(+, add) X(-, sub) X(*, mul) X(/, div) X(%, remainder) X(&, bitwise_and) X(|, bitwise_or) X(^, bitwise_xor) \
  X(==, eq) X(!=, ne) X(<, lt) X(<=, le) X(>, gt) X(>=, ge)
// clang-format on
TENON_FOR_EACH_OPERATOR_SYMBOL(TENON_OPERATORS)
#undef TENON_OPERATORS

/// Return the elementwise maximum or minimum. The result is NaN where either operand is NaN. Where the
/// operands are equal, each gets half of the gradient.
inline Tensor maximum(const Tensor& self, const Tensor& other) { return self.maximum(other); }
inline Tensor minimum(const Tensor& self, const Tensor& other) { return self.minimum(other); }

// `clamp` limits each element to [min, max], and `clip` is an alias. At least one bound must be given. Where
// `min` exceeds `max`, the result is `max`.
#define TENON_CLAMP_FUNCTIONS(name)                                                     \
  inline decltype(auto) name(const Tensor& self, const std::optional<Scalar>& min,      \
                             const std::optional<Scalar>& max = {}) {                   \
    return self.name(min, max);                                                         \
  }                                                                                     \
  inline decltype(auto) name(const Tensor& self, const std::optional<Tensor>& min = {}, \
                             const std::optional<Tensor>& max = {}) {                   \
    return self.name(min, max);                                                         \
  }
TENON_CLAMP_FUNCTIONS(clamp)
TENON_CLAMP_FUNCTIONS(clamp_)
TENON_CLAMP_FUNCTIONS(clip)
TENON_CLAMP_FUNCTIONS(clip_)
#undef TENON_CLAMP_FUNCTIONS

/// Takes elements from `self` where the bool tensor `condition` is true, and from `other` elsewhere.
Tensor where(const Tensor& condition, const Tensor& self, const Tensor& other);
Tensor where(const Tensor& condition, const Scalar& self, const Tensor& other);
Tensor where(const Tensor& condition, const Tensor& self, const Scalar& other);
Tensor where(const Tensor& condition, const Scalar& self, const Scalar& other);
/// Returns the indices of the nonzero elements of `condition`, as one vector for each dimension.
std::vector<Tensor> where(const Tensor& condition);
/// Returns a copy of `self`, in the same dtype, with `value` wherever the bool tensor `mask` is true. A
/// tensor `value` must be 0-dimensional.
inline Tensor masked_fill(const Tensor& self, const Tensor& mask, const Tensor& value) {
  return self.masked_fill(mask, value);
}
inline Tensor masked_fill(const Tensor& self, const Tensor& mask, const Scalar& value) {
  return self.masked_fill(mask, value);
}

/// The logical operators accept any dtype, treat nonzero elements as true, and return bool tensors.
inline Tensor logical_not(const Tensor& self) { return self.logical_not(); }
inline Tensor logical_and(const Tensor& self, const Tensor& other) { return self.logical_and(other); }
inline Tensor logical_or(const Tensor& self, const Tensor& other) { return self.logical_or(other); }
inline Tensor logical_xor(const Tensor& self, const Tensor& other) { return self.logical_xor(other); }
/// Test each element, and return a bool tensor. Integers are always finite.
inline Tensor isnan(const Tensor& self) { return self.isnan(); }
inline Tensor isinf(const Tensor& self) { return self.isinf(); }
inline Tensor isfinite(const Tensor& self) { return self.isfinite(); }

/// Test `|self - other| <= atol + rtol * |other|`. `isclose` returns the result for each element, and
/// `allclose` returns whether it holds for all elements. The dtypes must match.
inline Tensor isclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                      bool equal_nan = false) {
  return self.isclose(other, rtol, atol, equal_nan);
}
inline bool allclose(const Tensor& self, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                     bool equal_nan = false) {
  return self.allclose(other, rtol, atol, equal_nan);
}
/// Whether the shapes and all the values are the same. The dtypes may differ.
inline bool equal(const Tensor& self, const Tensor& other) { return self.equal(other); }

}  // namespace tenon
