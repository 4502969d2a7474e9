#include "tenon/distributions.h"

#include <cmath>
#include <numbers>

#include "rules.h"
#include "tenon/grad_mode.h"

namespace tenon::distributions {
namespace {

constexpr double kLogRootTwoPi = 0.91893853320467274178;

// The gap between 1 and the next number.
double epsilon_of(Dtype dtype) {
  if (dtype == kFloat64) return 0x1p-52;
  if (dtype == kFloat32) return 0x1p-23;
  return dtype == kFloat16 ? 0x1p-10 : 0x1p-7;
}

// probs * logs, where a category that cannot occur adds nothing to the value or to the gradient.
Tensor expectation(const Tensor& probs, const Tensor& logs) {
  return (probs * where(probs == 0, 0, logs)).sum(-1);
}

}  // namespace

Normal::Normal(const Tensor& loc, const Tensor& scale, const NormalOptions& options)
    : validates_(options.validate_args) {
  named("Normal", [&] {
    check_floating("loc", loc);
    const DimVector sizes = broadcast_shapes(loc.sizes(), scale.sizes());
    loc_ = loc.expand(sizes);
    scale_ = scale.expand(sizes);
    if (!validates_) return;
    TENON_CHECK(holds_everywhere(loc == loc), "loc holds a NaN");
    TENON_CHECK(holds_everywhere(scale > 0), "the scale must be positive, but its least value is {}",
                scale.min().item<double>());
  });
}

Normal::Normal(const Tensor& loc, double scale, const NormalOptions& options)
    : Normal(loc, loc.new_full({}, scale), options) {}
Normal::Normal(double loc, const Tensor& scale, const NormalOptions& options)
    : Normal(scale.new_full({}, loc), scale, options) {}
Normal::Normal(double loc, double scale, const NormalOptions& options)
    : Normal(scalar_tensor(loc), scale, options) {}

Tensor Normal::sample(IntArrayRef sample_shape) const {
  const NoGradGuard no_grad;
  return rsample(sample_shape);
}

Tensor Normal::rsample(IntArrayRef sample_shape) const {
  return loc_ + randn(joined(sample_shape, batch_shape()), loc_.options()) * scale_;
}

Tensor Normal::standardised(const Tensor& value) const {
  return named("Normal", [&] {
    TENON_CHECK(!validates_ || holds_everywhere(value == value), "the value holds a NaN");
    return (value - loc_) / scale_;
  });
}

Tensor Normal::log_prob(const Tensor& value) const {
  return standardised(value).square() / -2 - scale_.log() - kLogRootTwoPi;
}

Tensor Normal::cdf(const Tensor& value) const {
  return ((standardised(value) / std::numbers::sqrt2).erf() + 1) / 2;
}

Tensor Normal::icdf(const Tensor& probability) const {
  return loc_ + scale_ * (2 * probability - 1).erfinv() * std::numbers::sqrt2;
}

Tensor Normal::entropy() const { return scale_.log() + (0.5 + kLogRootTwoPi); }

Categorical::Categorical(const CategoricalOptions& options)
    : from_logits_(options.logits.defined()), validates_(options.validate_args) {
  named("Categorical", [&] {
    TENON_CHECK(options.probs.defined() != from_logits_, "give either probs or logits");
    const Tensor& given = from_logits_ ? options.logits : options.probs;
    TENON_CHECK(given.dim() > 0 && given.size(-1) > 0, "needs a last dimension with categories, got shape {}",
                given.sizes());
    given_ = from_logits_ ? given.log_softmax(-1) : given / given.sum(-1, true);
    if (!validates_) return;
    if (from_logits_) {
      TENON_CHECK(holds_everywhere(given_ == given_),
                  "a row of logits holds NaN or infinity, or only -infinity");
    } else {
      // Dividing by the sum hides the signs of a row of log-probabilities, and shows a sum of 0 as NaN.
      TENON_CHECK(holds_everywhere((given >= 0).logical_and(given_ >= 0)),
                  "each row of probs must be finite, not negative, and not all zero");
    }
  });
}

// Neither is kept, so that a first use under NoGradGuard cannot cut off a later gradient.
Tensor Categorical::probs() const { return from_logits_ ? given_.exp() : given_; }

Tensor Categorical::logits() const {
  const double margin = epsilon_of(given_.dtype());
  return from_logits_ ? given_ : given_.clamp(margin, 1 - margin).log();
}

Tensor Categorical::mode() const { return given_.argmax(-1); }

Tensor Categorical::sample(IntArrayRef sample_shape) const {
  return named("Categorical", [&] {
    const NoGradGuard no_grad;
    const DimVector sizes = joined(sample_shape, batch_shape());
    if (detail::checked_numel(sizes) == 0) return given_.new_empty(sizes, kInt64);
    const Tensor rows = probs().reshape({-1, given_.size(-1)});
    return rows.multinomial(detail::checked_numel(sample_shape), true).t().reshape(sizes);
  });
}

Tensor Categorical::log_prob(const Tensor& value) const {
  return named("Categorical", [&] {
    const Tensor index = value.to(kInt64);
    const int64_t count = given_.size(-1);
    TENON_CHECK(
        !validates_ || holds_everywhere((index == value).logical_and(index >= 0).logical_and(index < count)),
        "each value must be a whole number from 0 to {}", count - 1);
    const DimVector sizes = broadcast_shapes(value.sizes(), batch_shape());
    return logits().expand(joined(sizes, count)).gather(-1, index.expand(sizes).unsqueeze(-1)).squeeze(-1);
  });
}

Tensor Categorical::entropy() const { return -expectation(probs(), logits()); }

Tensor kl_divergence(const Normal& p, const Normal& q) {
  return named("kl_divergence", [&] {
    const Tensor ratio = p.scale() / q.scale();
    return (ratio.square() + ((p.loc() - q.loc()) / q.scale()).square() - 1) / 2 - ratio.log();
  });
}

Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  return named("kl_divergence", [&] {
    const Tensor probs = p.probs();
    return expectation(probs, where(q.probs() == 0, HUGE_VAL, p.logits() - q.logits()));
  });
}

}  // namespace tenon::distributions
