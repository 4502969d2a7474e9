// The pointwise formulas for plain numbers, and the names by which back ends know them.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "tenon/detail/pointwise_list.h"

namespace tenon {

/// What a formula computes on. Under Reals, integers and bools become float32 first; Floats refuses them.
enum class Domain : uint8_t { Floats, Reals, Numbers, NumbersAndBools, IntegersAndBools };
enum class Saves : uint8_t { Nothing, Input, Output };

/// The formula just names an elementary function, so it cannot serve as a reference.
inline constexpr bool kPrimitive = true;

struct FormulaTraits {
  Domain domain;
  Saves saves = Saves::Nothing;
  bool primitive = false;
  /// A formula takes this many tensors, and then this many constants.
  int inputs = 1;
  int parameters = 0;
};

using FormulaParameters = std::array<double, 3>;

// clang-format off
#define TENON_FOR_EACH_ACTIVATION(X)                                                          \
  X(silu, Silu) X(gelu, Gelu) X(gelu_tanh, GeluTanh) X(log_sigmoid, LogSigmoid)               \
  X(leaky_relu, LeakyRelu) X(elu, Elu) X(softplus, Softplus) X(clamp, Clamp)                  \
  X(hardtanh, Hardtanh) X(nan_to_num, NanToNum)

// The formulas that have a `backward`.
#define TENON_FOR_EACH_UNARY_FORMULA(X) TENON_FOR_EACH_UNARY_OP(X) TENON_FOR_EACH_ACTIVATION(X)

// Those whose operator's kernel is the formula and nothing more.
#define TENON_FOR_EACH_PLAIN_FORMULA(X)                                                       \
  X(mul, Mul) X(div, Div) X(pow, Pow) X(atan2, Atan2) X(maximum, Maximum) X(minimum, Minimum) \
  X(where, Where) X(lerp, Lerp) X(addcmul, AddProduct) X(addcdiv, AddQuotient)

#define TENON_FOR_EACH_OTHER_FORMULA(X)                                                       \
  X(, Add) X(, Sub) X(, AddScaled) X(, TruncDivide)                                           \
  TENON_FOR_EACH_PLAIN_FORMULA(X) TENON_FOR_EACH_COMPARISON(X) TENON_FOR_EACH_EXACT_OP(X)
// clang-format on

enum class FormulaId : uint8_t {
#define TENON_UNARY_IDS(name, Formula) Formula, Formula##Backward,
#define TENON_OTHER_ID(name, Formula) Formula,
  TENON_FOR_EACH_UNARY_FORMULA(TENON_UNARY_IDS) TENON_FOR_EACH_OTHER_FORMULA(TENON_OTHER_ID)
#undef TENON_UNARY_IDS
#undef TENON_OTHER_ID
};

// Expands to `make<Formula>(),` for each formula, in the order of FormulaId.
#define TENON_MAKE_UNARY(name, Formula) make<Formula>(), make<BackwardOf<Formula>>(),
#define TENON_MAKE_OTHER(name, Formula) make<Formula>(),
#define TENON_MAKE_EACH_FORMULA \
  TENON_FOR_EACH_UNARY_FORMULA(TENON_MAKE_UNARY) TENON_FOR_EACH_OTHER_FORMULA(TENON_MAKE_OTHER)

namespace formula {

using std::atan2, std::cos, std::erf, std::exp, std::expm1, std::floor, std::fmod, std::log, std::log1p,
    std::pow, std::sin, std::sqrt, std::tanh;

template <class V>
V select(bool condition, V if_true, V if_false) {
  return condition ? if_true : if_false;
}

inline bool is_nan(double x) { return std::isnan(x); }
inline double binary_log(double x) { return std::log2(x); }
inline double decimal_log(double x) { return std::log10(x); }
inline double nearest_even(double x) { return std::nearbyint(x); }
inline double normal_cdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
inline double quotient(double a, double b) { return a / b; }

inline bool is_nan(int64_t /*x*/) { return false; }
inline int64_t floor(int64_t x) { return x; }
inline int64_t nearest_even(int64_t x) { return x; }
// Kernels refuse a divisor of 0. One of -1 would trap on the lowest integer.
inline int64_t quotient(int64_t a, int64_t b) { return b == -1 ? -a : a / b; }
inline int64_t fmod(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

/// A negative exponent truncates toward zero.
inline int64_t pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  if (exponent < 0) exponent &= 1;
  int64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

#include "formulas.inc"

}  // namespace formula
}  // namespace tenon
