// The families whose samples are a simple function of uniform numbers.

#include <cmath>
#include <numbers>

#include "ops/support/rules.h"
#include "tenon/distributions/families.h"

namespace tenon::distributions {
namespace {

// `weight * log`, which is 0 without any gradient where `weight` is 0, even if `log` is infinite.
Tensor weighted_log(const Tensor& weight, const Tensor& log) {
  return weight * log.masked_fill((weight == 0) & log.isinf(), 0);
}

// The 1 keeps the logarithm's infinite slope at 0 out of the gradient.
Tensor log_or_minus_infinity(const Tensor& x) {
  return x.masked_fill(x == 0, 1).log().masked_fill(x == 0, -INFINITY);
}

}  // namespace

Bernoulli::Bernoulli(const BernoulliOptions& options)
    : Family("Bernoulli", {options.validate_args}), from_logits_(options.logits.defined()) {
  TENON_CHECK(options.probs.defined() != from_logits_,
              "Bernoulli: give either probs or logits, but not both");
  given_ = broadcast({from_logits_ ? options.logits : options.probs})[0];
  from_logits_ ? require(~given_.isnan(), "the logits hold a NaN")
               : require((given_ >= 0) & (given_ <= 1), "probs must be from 0 to 1");
}

Tensor Bernoulli::probs() const { return from_logits_ ? given_.sigmoid() : given_; }
Tensor Bernoulli::logits() const { return from_logits_ ? given_ : given_.logit(); }
Tensor Bernoulli::variance() const { return probs() * (from_logits_ ? (-given_).sigmoid() : 1 - given_); }

Tensor Bernoulli::sample(IntArrayRef sample_shape) const {
  // float32's uniform numbers are too coarse for a small probability.
  const Tensor draws = rand(shape_of_samples(sample_shape), TensorOptions(kFloat64).device(given_.device()));
  return (draws < probs().detach()).to(given_.dtype());
}

Tensor Bernoulli::expected_log_prob(const Tensor& share_of_ones) const {
  const Tensor of_one = from_logits_ ? log_sigmoid(given_) : log_or_minus_infinity(given_);
  const Tensor of_zero =
      from_logits_ ? log_sigmoid(-given_)
                   : (-given_.masked_fill(given_ == 1, 0)).log1p().masked_fill(given_ == 1, -INFINITY);
  return weighted_log(share_of_ones, of_one) + weighted_log(1 - share_of_ones, of_zero);
}

Tensor Bernoulli::log_prob(const Tensor& value) const {
  require((value == 0) | (value == 1), "each value must be 0 or 1");
  return expected_log_prob(value.to(given_.dtype()));
}

Tensor Bernoulli::entropy() const { return -expected_log_prob(probs()); }
Tensor kl_divergence(const Bernoulli& p, const Bernoulli& q) {
  return -p.entropy() - q.expected_log_prob(p.probs());
}

Uniform::Uniform(const TensorOrNumber& low, const TensorOrNumber& high, const Options& options)
    : Reparameterised("Uniform", options) {
  const std::vector<Tensor> ends = broadcast({low, high});
  low_ = ends[0];
  high_ = ends[1];
  require(low_ < high_, "low must be below high");
}

Tensor Uniform::mean() const { return (low_ + high_) / 2; }
Tensor Uniform::variance() const { return (high_ - low_).square() / 12; }
Tensor Uniform::entropy() const { return (high_ - low_).log(); }
Tensor Uniform::icdf(const Tensor& probability) const { return low_ + widen(probability) * (high_ - low_); }
Tensor Uniform::cdf(const Tensor& value) const {
  return ((widen(value) - low_) / (high_ - low_)).clamp(0, 1);
}

Tensor Uniform::rsample(IntArrayRef sample_shape) const {
  return icdf(rand(shape_of_samples(sample_shape), low_.options()));
}

// `high` itself counts as inside, since a sample may round to it.
Tensor Uniform::log_prob(const Tensor& value) const {
  const Tensor inside = (value >= low_) & (value <= high_);
  require(inside, "each value must be from low to high");
  return where(inside, -entropy(), -INFINITY);
}

Tensor kl_divergence(const Uniform& p, const Uniform& q) {
  return (q.entropy() - p.entropy()).masked_fill((q.low() > p.low()) | (q.high() < p.high()), INFINITY);
}

Laplace::Laplace(const TensorOrNumber& loc, const TensorOrNumber& scale, const Options& options)
    : Reparameterised("Laplace", options) {
  const std::vector<Tensor> given = broadcast({loc, scale});
  loc_ = given[0];
  scale_ = given[1];
  require(~loc_.isnan(), "loc holds a NaN");
  require(scale_ > 0, "the scale must be positive");
}

Tensor Laplace::variance() const { return 2 * scale_.square(); }
Tensor Laplace::entropy() const { return scale_.log() + (1 + std::numbers::ln2); }

// The difference of two exponential numbers, neither of which can be infinite.
Tensor Laplace::rsample(IntArrayRef sample_shape) const {
  const Tensor waits = loc_.new_empty(joined({2}, shape_of_samples(sample_shape))).exponential_();
  return loc_ + scale_ * (waits[0] - waits[1]);
}

Tensor Laplace::log_prob(const Tensor& value) const {
  require(~value.isnan(), "the value holds a NaN");
  return -(widen(value) - loc_).abs() / scale_ - (2 * scale_).log();
}

Tensor Laplace::cdf(const Tensor& value) const {
  const Tensor z = (widen(value) - loc_) / scale_;
  const Tensor tail = where(z < 0, z, -z).exp() / 2;
  return where(z < 0, tail, 1 - tail);
}

Tensor Laplace::icdf(const Tensor& probability) const {
  const Tensor p = widen(probability);
  const Tensor below = (2 * where(p < 0.5, p, 1 - p)).log();
  return loc_ + scale_ * where(p < 0.5, below, -below);
}

Tensor kl_divergence(const Laplace& p, const Laplace& q) {
  const Tensor distance = (p.loc() - q.loc()).abs();
  return (p.scale() * (-distance / p.scale()).exp() + distance) / q.scale() + q.scale().log() -
         p.scale().log() - 1;
}

}  // namespace tenon::distributions
