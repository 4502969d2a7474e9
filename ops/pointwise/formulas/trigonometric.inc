// The circular and hyperbolic formulas of TENON_FOR_EACH_UNARY_OP, in the form that unary.inc describes.

struct Sin {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return sin(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * cos(x);
  }
};

struct Cos {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return cos(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return -dy * sin(x);
  }
};

struct Tan {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Output, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return sin(x) / cos(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * (V(1) + y * y);
  }
};

struct Asin {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return atan2(x, sqrt((V(1) - x) * (V(1) + x)));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / sqrt(V(1) - x * x);
  }
};

struct Acos {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return atan2(sqrt((V(1) - x) * (V(1) + x)), x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return -dy / sqrt(V(1) - x * x);
  }
};

struct Atan {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return atan2(x, V(1));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (V(1) + x * x);
  }
};

// These two work from exp(x / 2), so that they overflow no sooner than their results.
template <class V>
TENON_HD V hyperbolic_cosine(V x) {
  const V root = exp(x * V(0.5));
  const V inverse = V(1) / root;
  return V(0.5) * root * root + V(0.5) * inverse * inverse;
}

template <class V>
TENON_HD V hyperbolic_sine(V x) {
  const V excess = expm1(Abs::forward(x) * V(0.5));
  const V inverse = V(1) / (excess + V(1));
  const V magnitude = V(0.5) * excess * (V(1) + inverse) * (excess + V(1) + inverse);
  return select(x == V(0), x, select(x < V(0), -magnitude, magnitude));
}

struct Sinh {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return hyperbolic_sine(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * hyperbolic_cosine(x);
  }
};

struct Cosh {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Reals, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return hyperbolic_cosine(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * hyperbolic_sine(x);
  }
};

struct Tanh {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Output, kPrimitive};
  template <class V>
  TENON_HD static V forward(V x) {
    return tanh(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V y) {
    return dy * (V(1) - y * y);
  }
};

// asinh and acosh are log(2x) beyond this, to a double's precision; their other forms would overflow.
inline constexpr double kLogarithmicFrom = 1e8;

struct Asinh {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    const V a = Abs::forward(x);
    const V near = log1p(a + a * a / (V(1) + sqrt(V(1) + a * a)));
    const V magnitude = select(a > V(kLogarithmicFrom), log(a) + V(std::numbers::ln2), near);
    return select(x == V(0), x, select(x < V(0), -magnitude, magnitude));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / sqrt(x * x + V(1));
  }
};

struct Acosh {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    const V near = log1p(x - V(1) + sqrt(x - V(1)) * sqrt(x + V(1)));
    return select(x > V(kLogarithmicFrom), log(x) + V(std::numbers::ln2), near);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / sqrt(x * x - V(1));
  }
};

struct Atanh {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return V(0.5) * (log1p(x) - log1p(-x));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (V(1) - x * x);
  }
};
