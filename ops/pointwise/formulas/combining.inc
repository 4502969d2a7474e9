// The formulas of several operands. Their gradients are written with operators, beside their declarations.

#define TENON_FORMULA(Name, over, count, operands, expression)                          \
  struct Name {                                                                         \
    static constexpr FormulaTraits kTraits = {.domain = Domain::over, .inputs = count}; \
    template <class V>                                                                  \
    TENON_HD static V forward operands {                                                \
      return expression;                                                                \
    }                                                                                   \
  };
#define TENON_BINARY(Name, over, expression) TENON_FORMULA(Name, over, 2, (V a, V b), expression)
#define TENON_TERNARY(Name, over, expression) TENON_FORMULA(Name, over, 3, (V a, V b, V c), expression)

/// Its result is converted to the output's dtype like any other.
struct Copy {
  static constexpr FormulaTraits kTraits = {Domain::NumbersAndBools};
  template <class V>
  TENON_HD static V forward(V x) {
    return x;
  }
};

// `if_opposite` where neither is 0 or NaN and their signs differ.
template <class V>
TENON_HD V by_signs(V a, V b, V if_opposite, V otherwise) {
  return select(b < V(0), select(a > V(0), if_opposite, otherwise), select(a < V(0), if_opposite, otherwise));
}

template <class V>
TENON_HD V floor_quotient(V a, V b) {
  // Without its remainder, `a` divides evenly but for rounding. The quotient itself could round up past
  // an integer.
  const V left_over = fmod(a, b);
  const V whole = nearest_even(quotient(a - left_over, b));
  const V floored = by_signs(left_over, b, whole - V(1), whole);
  return select(b == V(0), quotient(a, b), select(floored == V(0), V(0) * quotient(a, b), floored));
}

template <class V>
TENON_HD V floor_remainder(V a, V b) {
  const V left_over = fmod(a, b);
  return by_signs(left_over, b, left_over + b, left_over);
}

// Where the squares may leave the range, the sides are divided by the larger.
template <class V>
TENON_HD V hypotenuse(V a, V b) {
  const V larger = select(a > b, a, b);
  const V unit = select(larger > V(0x1p60), larger, select(larger < V(0x1p-60), larger, V(1)));
  const V length = sqrt((a / unit) * (a / unit) + (b / unit) * (b / unit)) * unit;
  return select(a == V(HUGE_VAL), a, select(b == V(HUGE_VAL), b, select(larger == V(0), a + b, length)));
}

// Equal infinities have no difference.
template <class V>
TENON_HD V log_of_added_exps(V a, V b) {
  return select(a > b, a, b) + log1p(exp(select(a == b, V(0), select(a > b, b - a, a - b))));
}

// Each class has a term of its own, so that a confident right answer leaves nothing to cancel.
template <class V>
TENON_HD V logistic_loss(V logit, V target) {
  const V shared = log1p(exp(-Abs::forward(logit)));
  return (V(1) - target) * (Relu::forward(logit) + shared) + target * (Relu::forward(-logit) + shared);
}

// clang-format off
TENON_BINARY(Add, NumbersAndBools, a + b)
TENON_BINARY(Sub, Numbers, a - b)
TENON_BINARY(Mul, NumbersAndBools, a * b)
TENON_BINARY(Div, Reals, a / b)
TENON_BINARY(Pow, Numbers, pow(a, b))
TENON_BINARY(Atan2, Reals, atan2(a, b))
TENON_BINARY(TruncDivide, Numbers, Trunc::forward(quotient(a, b)))
TENON_BINARY(FloorDivide, Numbers, floor_quotient(a, b))
TENON_BINARY(Fmod, Numbers, fmod(a, b))
TENON_BINARY(Remainder, Numbers, floor_remainder(a, b))
TENON_BINARY(BitwiseAnd, IntegersAndBools, a & b)
TENON_BINARY(BitwiseOr, IntegersAndBools, a + b - (a & b))
TENON_BINARY(BitwiseXor, IntegersAndBools, a + b - V(2) * (a & b))
// A NaN in b fails the comparison and is chosen; one in a needs its own test.
TENON_BINARY(Maximum, NumbersAndBools, select(is_nan(a), a, select(a > b, a, b)))
TENON_BINARY(Minimum, NumbersAndBools, select(is_nan(a), a, select(a < b, a, b)))
TENON_BINARY(Equal, NumbersAndBools, select(a == b, V(1), V(0)))
TENON_BINARY(NotEqual, NumbersAndBools, select(a == b, V(0), V(1)))
TENON_BINARY(Less, NumbersAndBools, select(a < b, V(1), V(0)))
TENON_BINARY(LessEqual, NumbersAndBools, select(a <= b, V(1), V(0)))
TENON_BINARY(Greater, NumbersAndBools, select(a > b, V(1), V(0)))
TENON_BINARY(GreaterEqual, NumbersAndBools, select(a >= b, V(1), V(0)))
TENON_TERNARY(AddScaled, NumbersAndBools, a + c * b)
TENON_BINARY(AddRelu, Floats, Relu::forward(a + b))
TENON_BINARY(Hypot, Floats, hypotenuse(Abs::forward(a), Abs::forward(b)))
TENON_BINARY(LogAddExp, Floats, log_of_added_exps(a, b))
TENON_BINARY(LogisticLoss, Floats, logistic_loss(a, b))
TENON_BINARY(Xlogy, Reals, select(a == V(0), select(is_nan(b), b, V(0)), a * log(b)))
TENON_BINARY(Prelu, Floats, select(a > V(0), a, a * b))
TENON_TERNARY(ClampBetween, NumbersAndBools, Minimum::forward(Maximum::forward(a, b), c))
TENON_TERNARY(Where, NumbersAndBools, select(a == V(0), c, b))
// Each half starts from its own end, so that both ends are exact.
TENON_TERNARY(Lerp, Floats, select(Abs::forward(c) < V(0.5), a + c * (b - a), b + (c - V(1)) * (b - a)))
// clang-format on

#undef TENON_TERNARY
#undef TENON_BINARY
#undef TENON_FORMULA

struct AddProduct {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Numbers, .inputs = 3, .parameters = 1};
  template <class V>
  TENON_HD static V forward(V a, V b, V c, V factor) {
    return a + factor * b * c;
  }
};

struct AddQuotient {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Reals, .inputs = 3, .parameters = 1};
  template <class V>
  TENON_HD static V forward(V a, V b, V c, V factor) {
    return a + factor * b / c;
  }
};
