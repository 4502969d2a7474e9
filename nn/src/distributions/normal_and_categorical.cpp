#include "tenon/distributions.h"

#include <cmath>

#include "normal_tail.h"
#include "ops/support/rules.h"
#include "tenon/autocast.h"
#include "tenon/grad_mode.h"

namespace tenon::distributions {
namespace {

// Under autocast a 16-bit result stays float32, as that of a logarithm does.
Dtype returned_dtype(Dtype dtype) {
  return real_dtype(autocast_dtype() == kFloat32 ? dtype : detail::widened(dtype));
}
Tensor rounded(const Tensor& result, Dtype dtype) { return result.to(returned_dtype(dtype)); }

// The dtype of a result that hangs on `value` and on both parameters.
Dtype result_dtype(const Normal& normal, const Tensor& value) {
  return promote_types(result_type(value, normal.loc()), result_type(value, normal.scale()));
}
Dtype result_dtype(const Normal& normal) { return result_type(normal.loc(), normal.scale()); }

// The mean of `terms` under the distribution. A category that is `left_out` adds nothing, also to the
// gradient.
Tensor expectation(const Tensor& probs, const Tensor& terms, const Tensor& left_out) {
  return (probs * terms.masked_fill(left_out, 0)).sum(-1);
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
  const Tensor loc = widen(loc_);
  return (loc + randn(joined(sample_shape, batch_shape()), loc.options()) * widen(scale_))
      .to(result_dtype(*this));
}

Tensor Normal::standardised(const Tensor& value) const {
  return named("Normal", [&] {
    TENON_CHECK(!validates_ || holds_everywhere(value == value), "the value holds a NaN");
    return (widen(value) - widen(loc_)) / widen(scale_);
  });
}

Tensor Normal::log_prob(const Tensor& value) const {
  return rounded(standardised(value).square() / -2 - widen(scale_).log() - kLogRootTwoPi,
                 result_dtype(*this, value));
}

Tensor Normal::cdf(const Tensor& value) const {
  return rounded(standard_normal_cdf(standardised(value)), result_dtype(*this, value));
}

Tensor Normal::icdf(const Tensor& probability) const {
  return rounded(widen(loc_) + widen(scale_) * standard_normal_icdf(widen(probability)),
                 result_dtype(*this, probability));
}

Tensor Normal::entropy() const {
  return rounded(widen(scale_).log() + (0.5 + kLogRootTwoPi), scale_.dtype());
}

Categorical::Categorical(const CategoricalOptions& options)
    : from_logits_(options.logits.defined()), validates_(options.validate_args) {
  named("Categorical", [&] {
    TENON_CHECK(options.probs.defined() != from_logits_, "give either probs or logits, but not both");
    const Tensor& given = from_logits_ ? options.logits : options.probs;
    TENON_CHECK(given.dim() > 0 && given.size(-1) > 0,
                "probs or logits must have a last dimension with at least one category, got shape {}",
                given.sizes());
    dtype_ = returned_dtype(given.dtype());
    const Tensor wide = widen(given);
    given_ = from_logits_ ? wide.log_softmax(-1) : wide / wide.sum(-1, true);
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
Tensor Categorical::wide_probs() const { return from_logits_ ? given_.exp() : given_; }

Tensor Categorical::wide_logits() const {
  if (from_logits_) return given_;
  // The 1 keeps the logarithm's infinite slope at 0 out of the gradient.
  const Tensor impossible = given_ == 0;
  return given_.masked_fill(impossible, 1).log().masked_fill(impossible, -INFINITY);
}

Tensor Categorical::probs() const { return wide_probs().to(dtype_); }
Tensor Categorical::logits() const { return wide_logits().to(dtype_); }

Tensor Categorical::mode() const { return given_.argmax(-1); }

Tensor Categorical::sample(IntArrayRef sample_shape) const {
  return named("Categorical", [&] {
    const NoGradGuard no_grad;
    const DimVector sizes = joined(sample_shape, batch_shape());
    if (detail::checked_numel(sizes) == 0) return given_.new_empty(sizes, kInt64);
    const Tensor rows = wide_probs().reshape({-1, given_.size(-1)});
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
    return wide_logits()
        .expand(joined(sizes, count))
        .gather(-1, index.expand(sizes).unsqueeze(-1))
        .squeeze(-1)
        .to(dtype_);
  });
}

Tensor Categorical::entropy() const {
  const Tensor logs = wide_logits();
  return -expectation(wide_probs(), logs, logs == -INFINITY).to(dtype_);
}

Tensor kl_divergence(const Normal& p, const Normal& q) {
  return named("kl_divergence", [&] {
    // The ratio of the scales itself could vanish, and the square of one near 1 would cancel.
    const Tensor log_ratio = widen(p.scale()).log() - widen(q.scale()).log();
    const Tensor distance = (widen(p.loc()) - widen(q.loc())) / widen(q.scale());
    return rounded((2 * log_ratio).expm1() / 2 - log_ratio + distance.square() / 2,
                   promote_types(result_dtype(p, q.loc()), result_dtype(p, q.scale())));
  });
}

// Only a logit of -infinity rules a category out. A probability may be 0 just because it was rounded.
Tensor kl_divergence(const Categorical& p, const Categorical& q) {
  return named("kl_divergence", [&] {
    const Tensor p_logs = p.wide_logits();
    const Tensor q_logs = q.wide_logits();
    const Tensor p_rules_out = p_logs == -INFINITY;
    const Tensor q_rules_out = q_logs == -INFINITY;
    return expectation(p.wide_probs(), p_logs - q_logs, p_rules_out | q_rules_out)
        .masked_fill((q_rules_out & ~p_rules_out).any(-1), INFINITY)
        .to(promote_types(p.dtype_, q.dtype_));
  });
}

}  // namespace tenon::distributions
