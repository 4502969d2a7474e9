// The formulas of TENON_FOR_EACH_UNARY_OP. `backward` takes the output's gradient and whichever value the
// traits say it saves.

struct Neg {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Nothing};
  template <class V>
  TENON_HD static V forward(V x) {
    return x * V(-1);
  }
  template <class V>
  TENON_HD static V backward(V dy, V /*unused*/) {
    return -dy;
  }
};

struct Sign {
  static constexpr FormulaTraits kTraits = {Domain::NumbersAndBools, Saves::Nothing};
  template <class V>
  TENON_HD static V forward(V x) {
    return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
  }
  template <class V>
  TENON_HD static V backward(V /*dy*/, V /*unused*/) {
    return V(0);
  }
};

struct Abs {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Numbers, .saves = Saves::Input, .linear_in_pieces = true};
  // 0 - x turns both zeros into +0.
  template <class V>
  TENON_HD static V forward(V x) {
    return select(x <= V(0), V(0) - x, x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * Sign::forward(x);
  }
};

struct Exp {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .primitive = true, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return exp(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * y;
  }
};

struct Exp2 {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output};
  template <class V>
  TENON_HD static V forward(V x) {
    return binary_exp(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * y * V(std::numbers::ln2);
  }
};

struct Expm1 {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .primitive = true, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return expm1(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * (y + V(1));
  }
};

struct Log {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .primitive = true, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return log(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / x;
  }
};

struct Log1p {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .primitive = true, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return log1p(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (x + V(1));
  }
};

struct Log2 {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return binary_log(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (x * V(std::numbers::ln2));
  }
};

struct Log10 {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return decimal_log(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (x * V(std::numbers::ln10));
  }
};

struct Sqrt {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return sqrt(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy / (y + y);
  }
};

struct Rsqrt {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return V(1) / sqrt(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * V(-0.5) * (y * y * y);
  }
};

struct Reciprocal {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return V(1) / x;
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return -dy * (y * y);
  }
};

struct Erf {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return erf(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * V(2 * std::numbers::inv_sqrtpi) * exp(-(x * x));
  }
};

struct Erfinv {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .autocast_to_float32 = true};
  // Winitzki's estimate is within 0.2%, and each of Halley's steps triples the correct digits.
  template <class V>
  TENON_HD static V forward(V x) {
    constexpr double kA = 0.147;
    const V m = log1p(-(x * x)) * V(-1 / kA);
    const V t = V(2 / (std::numbers::pi * kA)) - m * V(kA / 2);
    V y = Sign::forward(x) * sqrt(m / (sqrt(t * t + m) + t));
    for (int step = 0; step < 2; ++step) {
      const V newton = backward(erf(y) - x, y);
      y = y - newton / (V(1) + y * newton);
    }
    return select(Abs::forward(x) == V(1), x * V(HUGE_VAL), y);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * V(0.5 / std::numbers::inv_sqrtpi) * exp(y * y);
  }
};

/// What the functions that move in steps share.
struct Stepwise {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Nothing};
  template <class V>
  TENON_HD static V backward(V /*dy*/, V /*unused*/) {
    return V(0);
  }
};

struct Floor : Stepwise {
  static constexpr FormulaTraits kTraits = {Domain::Numbers, Saves::Nothing, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return floor(x);
  }
};

struct Ceil : Stepwise {
  template <class V>
  TENON_HD static V forward(V x) {
    return -floor(-x);
  }
};

struct Round : Stepwise {
  template <class V>
  TENON_HD static V forward(V x) {
    return nearest_even(x);
  }
};

struct Trunc : Stepwise {
  template <class V>
  TENON_HD static V forward(V x) {
    return select(x < V(0), -floor(-x), floor(x));
  }
};

struct Frac {
  static constexpr FormulaTraits kTraits = {Domain::Floats, Saves::Nothing};
  template <class V>
  TENON_HD static V forward(V x) {
    return x - Trunc::forward(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V /*unused*/) {
    return dy;
  }
};

struct Sigmoid {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output};
  template <class V>
  TENON_HD static V forward(V x) {
    return V(1) / (V(1) + exp(-x));
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * (V(1) - y) * y;
  }
};

struct Relu {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Numbers, .saves = Saves::Output, .linear_in_pieces = true};
  // Both comparisons are false for NaN, which therefore passes through. So does -0.
  template <class V>
  TENON_HD static V forward(V x) {
    return select(x < V(0), V(0), x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return select(y <= V(0), V(0), dy);
  }
};
