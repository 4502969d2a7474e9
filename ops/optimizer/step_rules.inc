// Each optimizer's arithmetic, written once for a value type V: a SIMD pack on the CPU and a float on a GPU.
// `at` loads and stores one V of a row. There is no include guard: the namespace that includes this file
// supplies `select`, `fma`, `sqrt`, and `kept`, through which a decaying moment goes before it is stored.

// The gradient to descend along: turned around to maximize, and with the weight decay in it.
template <class V>
struct Downhill {
  V direction;
  V decay;
  bool decays;

  Downhill(bool maximize, double weight_decay)
      : direction(maximize ? -1 : 1), decay(weight_decay), decays(weight_decay != 0) {}
  TENON_HD V operator()(V grad, V weight) const {
    return decays ? fma(weight, decay, grad * direction) : grad * direction;
  }
};

template <class V>
struct SgdRule {
  Downhill<V> downhill;
  V momentum, intake, descent;
  bool first, nesterov;

  explicit SgdRule(const SgdStep& step)
      : downhill(step.maximize, step.weight_decay),
        momentum(step.momentum),
        intake(1 - step.dampening),
        descent(-step.lr),
        first(step.first),
        nesterov(step.nesterov) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    const V weight = at.load(rows.param);
    V update = downhill(at.load(rows.grad), weight);
    if (T* momenta = rows.state[0]) {
      const V velocity = first ? update : fma(update, intake, at.load(momenta) * momentum);
      at.store(momenta, kept(velocity));
      update = nesterov ? fma(velocity, momentum, update) : velocity;
    }
    at.store(rows.param, fma(update, descent, weight));
  }
};

template <class V>
struct AdamRule {
  Downhill<V> downhill;
  V keep, mean_intake, beta2, square_intake, correction, eps, descent, mean_share, gradient_share;
  bool blends;

  explicit AdamRule(const AdamStep& step)
      : downhill(step.maximize, step.decoupled ? 0 : step.weight_decay),
        keep(step.decoupled ? 1 - step.lr * step.weight_decay : 1),
        mean_intake(1 - step.beta1),
        beta2(step.beta2),
        square_intake(1 - step.beta2),
        correction(step.adaptive ? step.deviation_correction() : 0),
        eps(step.adaptive ? step.eps : 1),
        descent(-step.step_size()),
        mean_share(step.mean_share),
        gradient_share(step.gradient_share),
        blends(step.mean_share != 1 || step.gradient_share != 0) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    const auto [means, squares, maxima] = rows.state;
    const V weight = at.load(rows.param);
    const V g = downhill(at.load(rows.grad), weight);
    const V mean = fma(g - at.load(means), mean_intake, at.load(means));
    V square = fma(g * square_intake, g, at.load(squares) * beta2);
    at.store(means, kept(mean));
    at.store(squares, square);
    if (maxima) {
      square = select(at.load(maxima) > square, at.load(maxima), square);
      at.store(maxima, square);
    }
    const V direction = blends ? fma(g, gradient_share, mean * mean_share) : mean;
    at.store(rows.param, fma(direction / fma(sqrt(square), correction, eps), descent, weight * keep));
  }
};

template <class V>
struct RmspropRule {
  Downhill<V> downhill;
  V alpha, intake, eps, momentum, descent;

  explicit RmspropRule(const RmspropStep& step)
      : downhill(step.maximize, step.weight_decay),
        alpha(step.alpha),
        intake(1 - step.alpha),
        eps(step.eps),
        momentum(step.momentum),
        descent(-step.lr) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    const auto [squares, momenta, means] = rows.state;
    const V weight = at.load(rows.param);
    const V g = downhill(at.load(rows.grad), weight);
    V variance = fma(g * intake, g, at.load(squares) * alpha);
    at.store(squares, variance);
    if (means) {
      const V mean = fma(g - at.load(means), intake, at.load(means));
      at.store(means, kept(mean));
      variance = fma(-mean, mean, variance);
    }
    V update = g / (sqrt(variance) + eps);
    if (momenta) {
      update = fma(at.load(momenta), momentum, update);
      at.store(momenta, kept(update));
    }
    at.store(rows.param, fma(update, descent, weight));
  }
};

template <class V>
struct AdagradRule {
  Downhill<V> downhill;
  V eps, descent;

  explicit AdagradRule(const AdagradStep& step)
      : downhill(step.maximize, step.weight_decay), eps(step.eps), descent(-step.lr) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    const V weight = at.load(rows.param);
    const V g = downhill(at.load(rows.grad), weight);
    const V sum = fma(g, g, at.load(rows.state[0]));
    at.store(rows.state[0], sum);
    at.store(rows.param, fma(g / (sqrt(sum) + eps), descent, weight));
  }
};

template <class V>
struct AdadeltaRule {
  Downhill<V> downhill;
  V rho, intake, eps, descent;

  explicit AdadeltaRule(const AdadeltaStep& step)
      : downhill(step.maximize, step.weight_decay),
        rho(step.rho),
        intake(1 - step.rho),
        eps(step.eps),
        descent(-step.lr) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    T* squares = rows.state[0];
    T* deltas = rows.state[1];
    const V weight = at.load(rows.param);
    const V g = downhill(at.load(rows.grad), weight);
    const V square = fma(g * intake, g, at.load(squares) * rho);
    const V delta = sqrt(at.load(deltas) + eps) / sqrt(square + eps) * g;
    at.store(squares, kept(square));
    at.store(deltas, kept(fma(delta * intake, delta, at.load(deltas) * rho)));
    at.store(rows.param, fma(delta, descent, weight));
  }
};

// The "gradient" is what the average moves toward.
template <class V>
struct AverageRule {
  V intake;

  explicit AverageRule(const AverageStep& step) : intake(step.weight) {}

  template <class At, class T>
  TENON_HD void operator()(At at, const StepRowsOf<T>& rows) const {
    const V average = at.load(rows.param);
    at.store(rows.param, kept(fma(at.load(rows.grad) - average, intake, average)));
  }
};

/// Calls `body` with the rule for the kind of step that `step` holds.
template <class V, class Body>
void with_rule(const AnyStep& step, const Body& body) {
  if (const auto* options = std::get_if<SgdStep>(&step)) body(SgdRule<V>(*options));
  if (const auto* options = std::get_if<AdamStep>(&step)) body(AdamRule<V>(*options));
  if (const auto* options = std::get_if<RmspropStep>(&step)) body(RmspropRule<V>(*options));
  if (const auto* options = std::get_if<AdagradStep>(&step)) body(AdagradRule<V>(*options));
  if (const auto* options = std::get_if<AdadeltaStep>(&step)) body(AdadeltaRule<V>(*options));
  if (const auto* options = std::get_if<AverageStep>(&step)) body(AverageRule<V>(*options));
}
