// Draws from distributions whose parameters are tensors, composed from uniform and normal numbers.

#include <cmath>

#include "ops/ordering/ops.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon {

using OptionalGenerator = std::optional<Generator>;

Tensor Tensor::bernoulli(const OptionalGenerator& generator) const {
  return clone(MemoryFormat::Contiguous).bernoulli_(*this, generator);
}
Tensor Tensor::bernoulli(double p, const OptionalGenerator& generator) const {
  return clone(MemoryFormat::Contiguous).bernoulli_(p, generator);
}

Tensor& Tensor::bernoulli_(double p, const OptionalGenerator& generator) const {
  return bernoulli_(scalar_tensor(p, kFloat64), generator);
}

Tensor& Tensor::bernoulli_(const Tensor& p, const OptionalGenerator& generator) const {
  return named("bernoulli", [&]() -> Tensor& {
    check_floating("p", p);
    TENON_CHECK(holds_everywhere((p >= 0) & (p <= 1)), "a probability must be from 0 to 1");
    Dtype precision = detail::widened(p.dtype());
    // float32's uniform numbers are steps of 2^-24, which are too coarse for a small probability.
    if (p.dim() == 0) precision = holds_everywhere((p == 0) | (p >= 0x1p-14)) ? kFloat32 : kFloat64;
    const Tensor draws = rand(sizes(), generator, options().dtype(precision));
    return with_zero_slope(copy_(draws < p.detach().to(device()).expand(sizes())), p);
  });
}

Tensor& Tensor::exponential_(double lambd, const OptionalGenerator& generator) const {
  return named("exponential_", [&]() -> Tensor& {
    check_floating("self", *this);
    TENON_CHECK(lambd > 0, "the rate must be positive, got {}", lambd);
    // In doubles, so that a draw is hardly ever 0, whose logarithm or inverse users go on to take.
    const Tensor draws = rand(sizes(), generator, options().dtype(kFloat64)).neg_().log1p_().div_(-lambd);
    // Rounding to float16 would give 0 after all.
    return copy_(dtype() == kFloat16 && std::isfinite(lambd) ? draws.clamp_min_(0x1p-24) : draws);
  });
}

Tensor Tensor::multinomial(int64_t num_samples, bool replacement, const OptionalGenerator& generator) const {
  return named("multinomial", [&] {
    const NoGradGuard no_grad;
    check_floating("self", *this);
    TENON_CHECK(dim() == 1 || dim() == 2, "the weights must be a vector or a matrix, got shape {}", sizes());
    TENON_CHECK(num_samples > 0 && (replacement ? size(-1) > 0 : num_samples <= size(-1)),
                "cannot draw {} samples from {} categories {} replacement", num_samples, size(-1),
                replacement ? "with" : "without");
    // In doubles, since float32's uniform numbers are too coarse for the tail of a large vocabulary.
    const Tensor weights = to(kFloat64);
    const Tensor running = weights.cumsum(-1);
    const Tensor total = running.narrow(-1, -1, 1);
    TENON_CHECK(holds_everywhere((weights >= 0) & (total > 0) & (total < HUGE_VAL)),
                "the weights must be finite and not negative, and each row must have a weight above 0");
    if (replacement || num_samples == 1) {
      const DimVector shape = with_size(sizes(), -1, num_samples);
      return op::searchsorted(running / total, rand(shape, generator, weights.options()), true);
    }
    const Tensor candidates = (weights > 0).sum(-1);
    TENON_CHECK(holds_everywhere(candidates >= num_samples),
                "cannot draw {} samples without replacement from a row that has {} weights above 0",
                num_samples, candidates.min().item<int64_t>());
    // Each category waits an exponential time at the rate of its weight, and the earliest win. As logarithms
    // of finite waits, even the least of weights stays ahead of 0.
    const Tensor waits = rand_like(weights, generator).log_().neg_().clamp_max_(40);
    return op::sorted_indices(weights.log().sub_(waits.log_()), num_samples, -1, true);
  });
}

Tensor normal(const Tensor& mean, const Tensor& std, const OptionalGenerator& generator) {
  return named("normal", [&] {
    check_floating("mean", mean);
    TENON_CHECK(holds_everywhere(std >= 0), "the standard deviation must not be negative");
    const Tensor& model = mean.impl().is_wrapped_number ? std : mean;
    check_floating("std", model);
    // Overwriting a sum of both gives them a gradient, of 0.
    const Tensor result = (mean + std).to(model.dtype()).contiguous();
    return result.copy_(addcmul(mean.detach(), randn_like(widen(result), generator), std.detach()));
  });
}

Tensor normal(const Tensor& mean, double std, const OptionalGenerator& generator) {
  return normal(mean, wrap_number(std), generator);
}
Tensor normal(double mean, const Tensor& std, const OptionalGenerator& generator) {
  return normal(wrap_number(mean), std, generator);
}

Tensor normal(double mean, double std, IntArrayRef size, const OptionalGenerator& generator,
              const TensorOptions& options) {
  Tensor result = empty(size, options);
  result.detach().normal_(mean, std, generator);
  return result;
}

}  // namespace tenon
