// Each pointwise formula, written once for any value type V: a double, an int64_t, a SIMD pack, or a whole
// tensor (which turns the formula into its own reference). There is no include guard: this file is compiled
// once for each SIMD target, inside a namespace that supplies `select` and the elementary functions.
//
// A unary formula's `backward` takes the output's gradient and whichever value its traits say it saves.

struct Neg {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Nothing};
  template <class V>
  static V forward(V x) {
    return x * V(-1);
  }
  template <class V>
  static V backward(V dy, V /*unused*/) {
    return -dy;
  }
};

struct Sign {
  static constexpr FormulaTraits kTraits = {Domain::NumbersAndBools, Saves::Nothing};
  template <class V>
  static V forward(V x) {
    return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
  }
  template <class V>
  static V backward(V /*dy*/, V /*unused*/) {
    return V(0);
  }
};

struct Abs {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Input};
  // 0 - x turns both zeros into +0.
  template <class V>
  static V forward(V x) {
    return select(x <= V(0), V(0) - x, x);
  }
  template <class V>
  static V backward(V dy, V x) {
    return dy * Sign::forward(x);
  }
};

struct Exp {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output, kPrimitive};
  template <class V>
  static V forward(V x) {
    return exp(x);
  }
  template <class V>
  static V backward(V dy, V y) {
    return dy * y;
  }
};

struct Log {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  static V forward(V x) {
    return log(x);
  }
  template <class V>
  static V backward(V dy, V x) {
    return dy / x;
  }
};

struct Sqrt {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output, kPrimitive};
  template <class V>
  static V forward(V x) {
    return sqrt(x);
  }
  template <class V>
  static V backward(V dy, V y) {
    return dy / (y + y);
  }
};

struct Rsqrt {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output};
  template <class V>
  static V forward(V x) {
    return V(1) / sqrt(x);
  }
  template <class V>
  static V backward(V dy, V y) {
    return dy * V(-0.5) * (y * y * y);
  }
};

struct Reciprocal {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output};
  template <class V>
  static V forward(V x) {
    return V(1) / x;
  }
  template <class V>
  static V backward(V dy, V y) {
    return -dy * (y * y);
  }
};

struct Sin {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  static V forward(V x) {
    return sin(x);
  }
  template <class V>
  static V backward(V dy, V x) {
    return dy * cos(x);
  }
};

struct Cos {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  static V forward(V x) {
    return cos(x);
  }
  template <class V>
  static V backward(V dy, V x) {
    return -dy * sin(x);
  }
};

struct Tanh {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output, kPrimitive};
  template <class V>
  static V forward(V x) {
    return tanh(x);
  }
  template <class V>
  static V backward(V dy, V y) {
    return dy * (V(1) - y * y);
  }
};

struct Sigmoid {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output};
  template <class V>
  static V forward(V x) {
    return V(1) / (V(1) + exp(-x));
  }
  template <class V>
  static V backward(V dy, V y) {
    return dy * (V(1) - y) * y;
  }
};

struct Relu {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Output};
  // Both comparisons are false for NaN, which therefore passes through.
  template <class V>
  static V forward(V x) {
    return select(x <= V(0), V(0), x);
  }
  template <class V>
  static V backward(V dy, V y) {
    return select(y <= V(0), V(0), dy);
  }
};

/// The backward of a unary formula, as a binary one.
template <class Formula>
struct BackwardOf {
  static constexpr FormulaTraits kTraits = {Domain::Reals};
  template <class V>
  static V forward(V dy, V saved) {
    return Formula::backward(dy, saved);
  }
};

// The gradients of the formulas below are written with operators, beside their declarations.

#define TENON_FORMULA(Name, domain, parameters, expression) \
  struct Name {                                             \
    static constexpr FormulaTraits kTraits = {domain};      \
    template <class V>                                      \
    static V forward parameters {                           \
      return expression;                                    \
    }                                                       \
  };

// clang-format off
TENON_FORMULA(Add, Domain::NumbersAndBools, (V a, V b), a + b)
TENON_FORMULA(Sub, Domain::Numbers, (V a, V b), a - b)
TENON_FORMULA(AddScaled, Domain::NumbersAndBools, (V a, V b, V alpha), a + alpha * b)
TENON_FORMULA(Mul, Domain::NumbersAndBools, (V a, V b), a * b)
TENON_FORMULA(Div, Domain::Reals, (V a, V b), a / b)
TENON_FORMULA(Pow, Domain::Numbers, (V a, V b), pow(a, b))
// A NaN in b fails the comparison and is chosen; one in a needs its own test.
TENON_FORMULA(Maximum, Domain::NumbersAndBools, (V a, V b), select(is_nan(a), a, select(a > b, a, b)))
TENON_FORMULA(Minimum, Domain::NumbersAndBools, (V a, V b), select(is_nan(a), a, select(a < b, a, b)))
TENON_FORMULA(Where, Domain::NumbersAndBools, (V condition, V a, V b), select(condition == V(0), b, a))
TENON_FORMULA(Equal, Domain::NumbersAndBools, (V a, V b), select(a == b, V(1), V(0)))
TENON_FORMULA(NotEqual, Domain::NumbersAndBools, (V a, V b), select(a == b, V(0), V(1)))
TENON_FORMULA(Less, Domain::NumbersAndBools, (V a, V b), select(a < b, V(1), V(0)))
TENON_FORMULA(LessEqual, Domain::NumbersAndBools, (V a, V b), select(a <= b, V(1), V(0)))
TENON_FORMULA(Greater, Domain::NumbersAndBools, (V a, V b), select(a > b, V(1), V(0)))
TENON_FORMULA(GreaterEqual, Domain::NumbersAndBools, (V a, V b), select(a >= b, V(1), V(0)))
// clang-format on

#undef TENON_FORMULA
