#include "normal_tail.h"

#include <cmath>
#include <numbers>

#include "ops/support/rules.h"

namespace tenon::distributions {
namespace {

// How many deviations below the mean the tail begins. From there on the fraction below has the dtype's
// precision.
double tail_start(const Tensor& values) { return values.dtype() == kFloat64 ? 4 : 2; }

// The density at -t over the probability below it, by Laplace's continued fraction t + 1/(t + 2/(t + 3/...)).
Tensor hazard(const Tensor& t) {
  Tensor fraction = t;
  for (int term = 28; term > 0; --term) fraction = t + term / fraction;
  return fraction;
}

Tensor log_density(const Tensor& t) { return t.square() / -2 - kLogRootTwoPi; }

// `of_body(x)`, except in the tail. Each function sees only values at which it has a finite gradient.
template <class Body, class Tail>
Tensor in_two_parts(const Tensor& x, const Tensor& in_tail, const Body& of_body, const Tail& of_tail) {
  if (holds_everywhere(~in_tail)) return of_body(x);
  const Tensor places = in_tail.flatten().nonzero().flatten();
  const Tensor tail = of_tail(x.flatten().index_select(0, places));
  return of_body(x.masked_fill(in_tail, 0.5)).flatten().scatter(0, places, tail).view(x.sizes());
}

}  // namespace

Tensor standard_normal_cdf(const Tensor& z) {
  const auto body = [](const Tensor& x) { return ((x / std::numbers::sqrt2).erf() + 1) / 2; };
  const auto tail = [](const Tensor& x) { return log_density(x).exp() / hazard(-x); };
  return in_two_parts(z, (z < -tail_start(z)) & z.isfinite(), body, tail);
}

Tensor standard_normal_icdf(const Tensor& probability) {
  const auto body = [](const Tensor& p) { return (2 * p - 1).erfinv() * std::numbers::sqrt2; };
  // Newton's method on the probability's logarithm, whose slope is minus the hazard. It converges from above.
  const auto tail = [](const Tensor& p) {
    const Tensor wanted = p.log();
    Tensor t = (-2 * wanted).sqrt();
    for (int step = 0; step < 5; ++step) {
      const Tensor slope = hazard(t);
      t = t + (log_density(t) - slope.log() - wanted) / slope;
    }
    return -t;
  };
  const double limit = std::erfc(tail_start(probability) / std::numbers::sqrt2) / 2;
  return in_two_parts(probability, (probability > 0) & (probability < limit), body, tail);
}

}  // namespace tenon::distributions
