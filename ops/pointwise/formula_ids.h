// The names by which back ends know the pointwise formulas.
#pragma once

#include <array>
#include <cstdint>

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
  /// See BackwardPass::without_curvature.
  bool linear_in_pieces = false;
  /// Autocast converts a 16-bit input to float32, since the result would overflow or lose too much.
  bool autocast_to_float32 = false;

  constexpr bool takes_reals() const { return domain != Domain::IntegersAndBools; }
  constexpr bool takes_bools() const {
    return domain == Domain::NumbersAndBools || domain == Domain::IntegersAndBools;
  }
  constexpr bool takes_integers() const { return domain != Domain::Floats && domain != Domain::Reals; }
};

using FormulaParameters = std::array<double, 3>;

// clang-format off
#define TENON_FOR_EACH_ACTIVATION(X)                                                          \
  X(silu, Silu) X(gelu, Gelu) X(gelu_tanh, GeluTanh) X(log_sigmoid, LogSigmoid)               \
  X(leaky_relu, LeakyRelu) X(elu, Elu) X(softplus, Softplus) X(clamp, Clamp)                  \
  X(hardshrink, Hardshrink) X(softshrink, Softshrink) X(threshold, Threshold)                 \
  X(hardtanh, Hardtanh) X(nan_to_num, NanToNum) X(hardsigmoid, Hardsigmoid)                   \
  X(hardswish, Hardswish) X(logit, Logit) X(cube, Cube) X(huber, Huber)

// The formulas that have a `backward`.
#define TENON_FOR_EACH_UNARY_FORMULA(X) TENON_FOR_EACH_UNARY_OP(X) TENON_FOR_EACH_ACTIVATION(X)

// Those whose operator's kernel is the formula and nothing more.
#define TENON_FOR_EACH_PLAIN_FORMULA(X)                                                       \
  X(mul, Mul) X(div, Div) X(pow, Pow) X(atan2, Atan2) X(maximum, Maximum) X(minimum, Minimum) \
  X(where, Where) X(lerp, Lerp) X(addcmul, AddProduct) X(addcdiv, AddQuotient) X(add_relu, AddRelu) \
  X(hypot, Hypot) X(logaddexp, LogAddExp) X(logistic_loss, LogisticLoss) X(xlogy, Xlogy)

#define TENON_FOR_EACH_OTHER_FORMULA(X)                                                       \
  X(, Copy) X(, Add) X(, Sub) X(, AddScaled) X(, TruncDivide) X(, Prelu) X(, ClampBetween)     \
  TENON_FOR_EACH_PLAIN_FORMULA(X) TENON_FOR_EACH_COMPARISON(X) TENON_FOR_EACH_EXACT_OP(X)
// clang-format on

enum class FormulaId : uint8_t {
#define TENON_UNARY_IDS(name, Formula) Formula, Formula##Backward,
#define TENON_OTHER_ID(name, Formula) Formula,
  TENON_FOR_EACH_UNARY_FORMULA(TENON_UNARY_IDS) TENON_FOR_EACH_OTHER_FORMULA(TENON_OTHER_ID)
#undef TENON_UNARY_IDS
#undef TENON_OTHER_ID
};

/// On integers, these must not meet a divisor of 0.
constexpr bool divides(FormulaId formula) {
  return formula == FormulaId::TruncDivide || formula == FormulaId::FloorDivide ||
         formula == FormulaId::Fmod || formula == FormulaId::Remainder;
}

// Expands to `make<Formula>(),` for each formula, in the order of FormulaId.
#define TENON_MAKE_UNARY(name, Formula) make<Formula>(), make<BackwardOf<Formula>>(),
#define TENON_MAKE_OTHER(name, Formula) make<Formula>(),
#define TENON_MAKE_EACH_FORMULA \
  TENON_FOR_EACH_UNARY_FORMULA(TENON_MAKE_UNARY) TENON_FOR_EACH_OTHER_FORMULA(TENON_MAKE_OTHER)

}  // namespace tenon
