#include "gamma_draws.h"

#include <cmath>

#include "ops/support/layer_rules.h"
#include "tenon/parallel.h"
#include "tenon/statistics.h"

namespace tenon::distributions {
namespace {

// Marsaglia and Tsang's method, for a vector of concentrations of at least 1. It rejects at most 5% of the
// candidates, and those are drawn again.
Tensor by_rejection(const Tensor& concentration) {
  const Tensor d = concentration - 1.0 / 3;
  const Tensor normal = randn_like(d);
  const Tensor log_cube = 3 * (normal * (9 * d).rsqrt()).log1p();
  Tensor draws = d.log() + log_cube;
  const Tensor accepted = rand_like(d).log() < normal.square() / 2 + d * (log_cube - log_cube.expm1());
  // No candidate would ever be accepted for a concentration that is not valid.
  const Tensor again = (~accepted & (d > 0) & d.isfinite()).nonzero().flatten();
  if (again.numel() == 0) return draws;
  return draws.scatter_(0, again, by_rejection(concentration.index_select(0, again)));
}

// The derivative of log z by the concentration a, where `digamma` is that of a + 1. It comes from the series
// of the cumulative probability, whose term n is in proportion to z^n / ((a + 1) ... (a + n)).
double slope_of(double a, double log_z, double digamma) {
  const double z = std::exp(log_z);
  // The series takes about 10 sqrt(a) terms. Beyond this, Wilson and Hilferty's cube is right to 1e-7.
  if (a > 1e4) return ((1.5 + 1 / (6 * a)) / std::cbrt(z / a) - 0.5) / a;
  double sum = 0;
  double term = 1;
  for (double next = a + 1; term > 1e-17; next += 1) {
    sum += term * (digamma - log_z);
    term *= z / next;
    digamma += 1 / next;
  }
  return sum / a;
}

Tensor slopes_of(const Tensor& concentration, const Tensor& logs) {
  const Tensor given = stack({concentration, logs, digamma(concentration + 1)}, 1).cpu();
  const Tensor slopes = given.new_empty({given.size(0)});
  parallel_for(
      0, slopes.numel(), 1024,
      [rows = given.data_ptr<double>(), out = slopes.data_ptr<double>()](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          out[i] = slope_of(rows[3 * i], rows[3 * i + 1], rows[3 * i + 2]);
      });
  return slopes.to(logs.device());
}

}  // namespace

Tensor log_gamma_draws(const Tensor& concentration) {
  const Tensor given = concentration.to(kFloat64).flatten();
  const Tensor a = given.detach();
  // A draw for a + 1, times a uniform number to the power 1 / a, is a draw for a.
  const Tensor is_small = a < 1;
  Tensor logs = by_rejection(a + is_small) + ((-rand_like(a)).log1p() / a).masked_fill(~is_small, 0);
  if (needs_gradient({&given}) || given.impl().storage->shadows)
    logs = logs + (given - a) * slopes_of(a, logs);
  return logs.view(concentration.sizes());
}

}  // namespace tenon::distributions
