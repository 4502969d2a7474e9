// The formulas of TENON_FOR_EACH_ACTIVATION: unary ones for floating point alone, with constants of their
// own.

// Whole tensors have an overload of their own, whose gradient stays finite where exp overflows.
template <class V>
TENON_HD V sigmoid(V x) {
  return Sigmoid::forward(x);
}

struct Silu {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return x / (V(1) + exp(-x));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    const V s = sigmoid(x);
    return dy * s * (V(1) + x * (V(1) - s));
  }
};

struct Gelu {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return x * normal_cdf(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    const V density = exp(x * x * V(-0.5)) * V(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return dy * (normal_cdf(x) + x * density);
  }
};

struct GeluTanh {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715 * kLinear;
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel below 0.
  template <class V>
  TENON_HD static V forward(V x) {
    return x * sigmoid(x * (V(kLinear) + V(kCubic) * x * x));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    const V s = sigmoid(x * (V(kLinear) + V(kCubic) * x * x));
    return dy * (s + x * s * (V(1) - s) * (V(kLinear) + V(3 * kCubic) * x * x));
  }
};

struct LogSigmoid {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return select(x < V(0), x, V(0)) - log1p(exp(-Abs::forward(x)));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * sigmoid(-x);
  }
};

struct LeakyRelu {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .parameters = 1, .linear_in_pieces = true};
  template <class V>
  TENON_HD static V forward(V x, V negative_slope) {
    return select(x > V(0), x, x * negative_slope);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V negative_slope) {
    return select(x > V(0), dy, dy * negative_slope);
  }
};

struct Elu {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input, .parameters = 3};
  template <class V>
  TENON_HD static V forward(V x, V alpha, V scale, V input_scale) {
    return select(x < V(0), expm1(x * input_scale) * alpha, x) * scale;
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V alpha, V scale, V input_scale) {
    // An overflow on the side that is not chosen would still spoil the second derivative.
    const V below = select(x < V(0), x, V(0));
    return select(x <= V(0), dy * alpha * input_scale * exp(below * input_scale), dy) * scale;
  }
};

struct Softplus {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .parameters = 2, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x, V beta, V threshold) {
    return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V beta, V threshold) {
    return select(x * beta > threshold, dy, dy * sigmoid(x * beta));
  }
};

struct Clamp {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input, .parameters = 2};
  template <class V>
  TENON_HD static V forward(V x, V min, V max) {
    return Minimum::forward(Maximum::forward(x, min), max);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V min, V max) {
    return select(x >= min, select(x <= max, dy, V(0)), V(0));
  }
};

struct Hardtanh {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .parameters = 2, .linear_in_pieces = true};
  template <class V>
  TENON_HD static V forward(V x, V min, V max) {
    return Clamp::forward(x, min, max);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V min, V max) {
    return select(x <= min, V(0), select(x >= max, V(0), dy));
  }
};

struct NanToNum {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input, .parameters = 3};
  template <class V>
  TENON_HD static V forward(V x, V nan, V posinf, V neginf) {
    return select(x == V(HUGE_VAL), posinf, select(x == V(-HUGE_VAL), neginf, select(is_nan(x), nan, x)));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V /*nan*/, V /*posinf*/, V /*neginf*/) {
    return dy * select(Abs::forward(x) < V(HUGE_VAL), V(1), V(0));
  }
};

struct Hardshrink {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .parameters = 1, .linear_in_pieces = true};
  template <class V>
  TENON_HD static V forward(V x, V lambd) {
    return backward(x, x, lambd);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V lambd) {
    return select(Abs::forward(x) <= lambd, V(0), dy);
  }
};

struct Softshrink {
  static constexpr FormulaTraits kTraits = Hardshrink::kTraits;
  template <class V>
  TENON_HD static V forward(V x, V lambd) {
    return select(Abs::forward(x) <= lambd, V(0), select(x > V(0), x - lambd, x + lambd));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V lambd) {
    return Hardshrink::backward(dy, x, lambd);
  }
};

struct Threshold {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .parameters = 2, .linear_in_pieces = true};
  template <class V>
  TENON_HD static V forward(V x, V threshold, V value) {
    return select(x <= threshold, value, x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V threshold, V /*value*/) {
    return select(x <= threshold, V(0), dy);
  }
};

struct Hardsigmoid {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .linear_in_pieces = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return (Clamp::forward(x, V(-3), V(3)) + V(3)) / V(6);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return Hardtanh::backward(dy * V(1.0 / 6), x, V(-3), V(3));
  }
};

struct Hardswish {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return x * Hardsigmoid::forward(x);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return select(x <= V(-3), V(0), select(x >= V(3), dy, dy * (x * V(1.0 / 3) + V(0.5))));
  }
};

struct Logit {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    return log(x / (V(1) - x));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy / (x * (V(1) - x));
  }
};

struct Cube {
  static constexpr FormulaTraits kTraits = {
      .domain = Domain::Floats, .saves = Saves::Input, .autocast_to_float32 = true};
  template <class V>
  TENON_HD static V forward(V x) {
    return x * x * x;
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * (V(3) * (x * x));
  }
};

// Of an error. Unlike a choice between two branches, this has a finite gradient for an infinite error.
struct Huber {
  static constexpr FormulaTraits kTraits = {.domain = Domain::Floats, .saves = Saves::Input, .parameters = 1};
  // At the joints, the curvature counts as 0.
  template <class V>
  TENON_HD static V slope(V x, V delta) {
    return select(x <= -delta, -delta, select(x >= delta, delta, x));
  }
  template <class V>
  TENON_HD static V forward(V x, V delta) {
    return slope(x, delta) * (x - V(0.5) * slope(x, delta));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x, V delta) {
    return dy * slope(x, delta);
  }
};
