// The pointwise formulas for plain numbers, and the names by which back ends know them.
#pragma once

#include <cmath>
#include <cstdint>

#include "tenon/detail/pointwise_list.h"

namespace tenon {

/// What a formula computes on. Under Reals, integers and bools become float32 first.
enum class Domain : uint8_t { Reals, Numbers, NumbersAndBools };
enum class Saves : uint8_t { Nothing, Input, Output };

/// The formula just names an elementary function, so it cannot serve as a reference.
inline constexpr bool kPrimitive = true;

struct FormulaTraits {
  Domain domain;
  Saves saves = Saves::Nothing;
  bool primitive = false;
};

// Every formula that is not unary.
// clang-format off
#define TENON_FOR_EACH_OTHER_FORMULA(X)                                                            \
  X(, Add) X(, Sub) X(, AddScaled) X(, Mul) X(, Div) X(, Pow) X(, Maximum) X(, Minimum) X(, Where) \
  TENON_FOR_EACH_COMPARISON(X)
// clang-format on

enum class FormulaId : uint8_t {
#define TENON_UNARY_IDS(name, Formula) Formula, Formula##Backward,
#define TENON_OTHER_ID(name, Formula) Formula,
  TENON_FOR_EACH_UNARY_OP(TENON_UNARY_IDS) TENON_FOR_EACH_OTHER_FORMULA(TENON_OTHER_ID)
#undef TENON_UNARY_IDS
#undef TENON_OTHER_ID
};

// Expands to `make<Formula>(),` for each formula, in the order of FormulaId.
#define TENON_MAKE_UNARY(name, Formula) make<Formula>(), make<BackwardOf<Formula>>(),
#define TENON_MAKE_OTHER(name, Formula) make<Formula>(),
#define TENON_MAKE_EACH_FORMULA \
  TENON_FOR_EACH_UNARY_OP(TENON_MAKE_UNARY) TENON_FOR_EACH_OTHER_FORMULA(TENON_MAKE_OTHER)

namespace formula {

using std::cos, std::exp, std::log, std::pow, std::sin, std::sqrt, std::tanh;

template <class V>
V select(bool condition, V if_true, V if_false) {
  return condition ? if_true : if_false;
}

inline bool is_nan(double x) { return std::isnan(x); }
inline bool is_nan(int64_t /*x*/) { return false; }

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
