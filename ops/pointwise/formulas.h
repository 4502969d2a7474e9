// The pointwise formulas for plain numbers, on the CPU and on a GPU.
#pragma once

#include <cmath>
#include <concepts>
#include <numbers>

#include "core/src/tensor/host_device.h"
#include "formula_ids.h"

namespace tenon::formula {

using std::atan2, std::cos, std::erf, std::exp, std::expm1, std::floor, std::fmod, std::log, std::log1p,
    std::pow, std::sin, std::sqrt, std::tanh;

template <class V>
TENON_HD V select(bool condition, V if_true, V if_false) {
  return condition ? if_true : if_false;
}

template <std::floating_point T>
TENON_HD bool is_nan(T x) {
  return std::isnan(x);
}
template <std::floating_point T>
TENON_HD T binary_exp(T x) {
  return std::pow(T(2), x);
}
template <std::floating_point T>
TENON_HD T binary_log(T x) {
  return std::log2(x);
}
template <std::floating_point T>
TENON_HD T decimal_log(T x) {
  return std::log10(x);
}
template <std::floating_point T>
TENON_HD T nearest_even(T x) {
  return std::nearbyint(x);
}
template <std::floating_point T>
TENON_HD T normal_cdf(T x) {
  return T(0.5) * std::erfc(x * T(-1 / std::numbers::sqrt2));
}
template <std::floating_point T>
TENON_HD T quotient(T a, T b) {
  return a / b;
}

// With masks, since the compiler would otherwise branch on the data.
TENON_HD inline int64_t select(bool condition, int64_t if_true, int64_t if_false) {
  return if_false ^ ((if_true ^ if_false) & -static_cast<int64_t>(condition));
}
TENON_HD inline bool is_nan(int64_t /*x*/) { return false; }
TENON_HD inline int64_t floor(int64_t x) { return x; }
TENON_HD inline int64_t nearest_even(int64_t x) { return x; }
// Kernels refuse a divisor of 0. One of -1 would trap on the lowest integer.
TENON_HD inline int64_t quotient(int64_t a, int64_t b) { return b == -1 ? -a : a / b; }
TENON_HD inline int64_t fmod(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

TENON_HD inline int64_t floor_quotient(int64_t a, int64_t b) {
  const int64_t whole = quotient(a, b);
  const int64_t left_over = a - whole * b;
  return whole - static_cast<int64_t>((left_over != 0) & ((left_over ^ b) < 0));
}

/// A negative exponent truncates toward zero.
TENON_HD inline int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  if (exponent < 0) exponent &= 1;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

#include "formulas.inc"

}  // namespace tenon::formula
