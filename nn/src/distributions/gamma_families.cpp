// The families that are drawn through gamma distributions. Their logarithms of gamma functions nearly cancel
// for large parameters, so those are taken in float64.

#include <cmath>
#include <limits>
#include <numbers>

#include "gamma_draws.h"
#include "ops/support/rules.h"
#include "tenon/distributions/families.h"
#include "tenon/statistics.h"

namespace tenon::distributions {
namespace {

Tensor exact(const Tensor& x) { return x.to(kFloat64); }

// A sample that would round to the edge of its range, where a density may be infinite, stays just inside.
Tensor rounded_inside(const Tensor& samples, Dtype dtype, bool below_one) {
  const bool is_double = dtype == kFloat64;
  const double least = is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return samples.to(dtype).clamp(least, below_one ? 1 - (is_double ? 0x1p-53 : 0x1p-24) : HUGE_VAL);
}

Tensor log_beta(const Tensor& concentration) {
  return lgamma(concentration).sum(-1) - lgamma(concentration.sum(-1));
}
Tensor expected_logs(const Tensor& concentration) {
  return digamma(concentration) - digamma(concentration.sum(-1, true));
}

}  // namespace

Gamma::Gamma(const TensorOrNumber& concentration, const TensorOrNumber& rate, const Options& options)
    : Reparameterised("Gamma", options) {
  const std::vector<Tensor> given = broadcast({concentration, rate});
  concentration_ = given[0];
  rate_ = given[1];
  require((concentration_ > 0) & concentration_.isfinite(), "the concentration must be positive and finite");
  require(rate_ > 0, "the rate must be positive");
}

Tensor Gamma::mean() const { return concentration_ / rate_; }
Tensor Gamma::variance() const { return mean() / rate_; }

Tensor Gamma::rsample(IntArrayRef sample_shape) const {
  return rounded_inside(log_gamma_draws(concentration_.expand(shape_of_samples(sample_shape))).exp() / rate_,
                        rate_.dtype(), false);
}

Tensor Gamma::log_prob(const Tensor& value) const {
  require(value >= 0, "the value must not be negative");
  const Tensor a = exact(concentration_);
  const Tensor x = exact(value);
  return (a * exact(rate_).log() + xlogy(a - 1, x) - x * exact(rate_) - lgamma(a))
      .to(promote_types(value.dtype(), rate_.dtype()));
}

Tensor Gamma::entropy() const {
  const Tensor a = exact(concentration_);
  return (a + lgamma(a) + (1 - a) * digamma(a)).to(rate_.dtype()) - rate_.log();
}

Tensor kl_divergence(const Gamma& p, const Gamma& q) {
  const Tensor a = exact(p.concentration());
  const Tensor b = exact(q.concentration());
  const Tensor ratio = exact(q.rate()) / exact(p.rate());
  return ((a - b) * digamma(a) + lgamma(b) - lgamma(a) - b * ratio.log() + a * (ratio - 1))
      .to(promote_types(p.rate().dtype(), q.rate().dtype()));
}

Dirichlet::Dirichlet(const Tensor& concentration, const Options& options)
    : Reparameterised("Dirichlet", options) {
  concentration_ = broadcast({concentration})[0];
  TENON_CHECK(concentration.dim() > 0 && concentration.size(-1) > 0,
              "Dirichlet: the concentration needs a last dimension with at least one share, got shape {}",
              concentration.sizes());
  set_shapes(concentration.sizes().slice(0, concentration.dim() - 1), concentration.size(-1));
  require((concentration_ > 0) & concentration_.isfinite(), "the concentration must be positive and finite");
}

Tensor Dirichlet::mean() const { return concentration_ / concentration_.sum(-1, true); }

Tensor Dirichlet::variance() const {
  const Tensor total = exact(concentration_).sum(-1, true);
  return mean() * ((total - concentration_) / total / (total + 1)).to(concentration_.dtype());
}

Tensor Dirichlet::rsample(IntArrayRef sample_shape) const {
  return rounded_inside(log_gamma_draws(concentration_.expand(shape_of_samples(sample_shape))).softmax(-1),
                        concentration_.dtype(), true);
}

Tensor Dirichlet::log_prob(const Tensor& value) const {
  TENON_CHECK(value.dim() > 0 && value.size(-1) == event_shape()[0],
              "Dirichlet: each value must have {} shares, got shape {}", event_shape()[0], value.sizes());
  const Tensor x = exact(value);
  require((x >= 0) & ((x.sum(-1, true) - 1).abs() < (value.element_size() == 2 ? 1e-2 : 1e-5)),
          "each value's shares must not be negative, and must add up to 1");
  const Tensor a = exact(concentration_);
  return (xlogy(a - 1, x).sum(-1) - log_beta(a)).to(promote_types(value.dtype(), concentration_.dtype()));
}

Tensor Dirichlet::entropy() const {
  const Tensor a = exact(concentration_);
  return (log_beta(a) - ((a - 1) * expected_logs(a)).sum(-1)).to(concentration_.dtype());
}

Tensor kl_divergence(const Dirichlet& p, const Dirichlet& q) {
  TENON_CHECK(p.event_shape() == q.event_shape(), "kl_divergence: the events have the shapes {} and {}",
              p.event_shape(), q.event_shape());
  const Tensor a = exact(p.concentration());
  const Tensor b = exact(q.concentration());
  return (log_beta(b) - log_beta(a) + ((a - b) * expected_logs(a)).sum(-1))
      .to(promote_types(p.concentration().dtype(), q.concentration().dtype()));
}

Beta::Beta(const TensorOrNumber& concentration1, const TensorOrNumber& concentration0, const Options& options)
    : Reparameterised("Beta", options) {
  both_ = stack(broadcast({concentration1, concentration0}), -1);
  require((both_ > 0) & both_.isfinite(), "the concentrations must be positive and finite");
}

Tensor Beta::mean() const { return as_dirichlet().mean().select(-1, 0); }
Tensor Beta::variance() const { return as_dirichlet().variance().select(-1, 0); }
Tensor Beta::entropy() const { return as_dirichlet().entropy(); }
Tensor Beta::rsample(IntArrayRef sample_shape) const {
  return as_dirichlet().rsample(sample_shape).select(-1, 0).contiguous();
}
Tensor kl_divergence(const Beta& p, const Beta& q) {
  return kl_divergence(p.as_dirichlet(), q.as_dirichlet());
}

Tensor Beta::log_prob(const Tensor& value) const {
  require((value >= 0) & (value <= 1), "each value must be from 0 to 1");
  return as_dirichlet()
      .log_prob(stack({exact(value), 1 - exact(value)}, -1))
      .to(promote_types(value.dtype(), both_.dtype()));
}

StudentT::StudentT(const TensorOrNumber& df, const TensorOrNumber& loc, const TensorOrNumber& scale,
                   const Options& options)
    : Reparameterised("StudentT", options) {
  const std::vector<Tensor> given = broadcast({df, loc, scale});
  df_ = given[0];
  loc_ = given[1];
  scale_ = given[2];
  require((df_ > 0) & df_.isfinite(), "df must be positive and finite");
  require(~loc_.isnan(), "loc holds a NaN");
  require(scale_ > 0, "the scale must be positive");
}

Tensor StudentT::mean() const { return loc_.masked_fill(df_ <= 1, NAN); }

Tensor StudentT::variance() const {
  const Tensor finite = scale_.square() * df_ / (df_ - 2).masked_fill(df_ <= 2, 1);
  return finite.masked_fill(df_ <= 2, INFINITY).masked_fill(df_ <= 1, NAN);
}

Tensor StudentT::rsample(IntArrayRef sample_shape) const {
  const Tensor half = exact(df_).expand(shape_of_samples(sample_shape)) / 2;
  const Tensor spread = ((half.log() - log_gamma_draws(half)) / 2).exp().to(df_.dtype());
  return loc_ + scale_ * spread * randn(spread.sizes(), spread.options());
}

Tensor StudentT::log_normaliser() const {
  const Tensor df = exact(df_);
  return (lgamma(df / 2) - lgamma((df + 1) / 2) + (df * std::numbers::pi).log() / 2).to(df_.dtype()) +
         scale_.log();
}

Tensor StudentT::log_prob(const Tensor& value) const {
  require(~value.isnan(), "the value holds a NaN");
  return (df_ + 1) / -2 * (((widen(value) - loc_) / scale_).square() / df_).log1p() - log_normaliser();
}

Tensor StudentT::entropy() const {
  const Tensor half = exact(df_) / 2;
  return ((half + 0.5) * (digamma(half + 0.5) - digamma(half))).to(df_.dtype()) + log_normaliser();
}

}  // namespace tenon::distributions
