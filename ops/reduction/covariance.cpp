#include "autograd/src/call/autocasting.h"
#include "ops/support/rules.h"
#include "tenon/statistics.h"

namespace tenon {
namespace {

void check_weights(const char* name, const Tensor& weights, int64_t observations) {
  if (!weights.defined()) return;
  TENON_CHECK(weights.dim() <= 1 && weights.numel() == observations,
              "'{}' needs a weight for each of {} observations, got shape {}", name, observations,
              weights.sizes());
  TENON_CHECK(holds_everywhere(weights >= 0), "'{}' must not be negative", name);
}

// In the widened dtype.
Tensor covariance_of(const Tensor& self, int64_t correction, const Tensor& fweights, const Tensor& aweights) {
  TENON_CHECK(self.dim() <= 2 && self.dtype() != kBool,
              "needs a vector or a matrix of numbers, got {} of shape {}", self.dtype(), self.sizes());
  const Tensor x =
      widen((self.dim() < 2 ? self.reshape({1, self.numel()}) : self).to(real_dtype(self.dtype())));
  check_weights("fweights", fweights, x.size(1));
  check_weights("aweights", aweights, x.size(1));
  TENON_CHECK(!fweights.defined() || (!fweights.is_floating_point() && fweights.dtype() != kBool),
              "'fweights' must be integers, got {}", fweights.dtype());
  check_floating("aweights", aweights);
  Tensor weights = fweights.defined() ? fweights.to(x.dtype()) : Tensor();
  if (aweights.defined())
    weights = weights.defined() ? weights * aweights.to(x.dtype()) : aweights.to(x.dtype());
  const auto weighted = [&](const Tensor& values) { return weights.defined() ? values * weights : values; };
  const Tensor total = weights.defined() ? weights.sum() : x.new_full({}, x.size(1));
  TENON_CHECK(!weights.defined() || holds_everywhere(total != 0), "the weights add up to 0");
  // Measured from its first observation, a constant variable has a variance of exactly 0.
  const Tensor shifted = x - x.detach().slice(1, 0, 1);
  const Tensor deviations = shifted - weighted(shifted).sum(1, true) / total;
  const Tensor freedom = aweights.defined()
                             ? total - weighted(aweights.to(x.dtype())).sum() / total * correction
                             : total - correction;
  const detail::NoAutocast in_given_dtype;
  return (mm(deviations, weighted(deviations).t()) / freedom.clamp_min(0)).squeeze();
}

}  // namespace

Tensor cov(const Tensor& self, int64_t correction, const OptionalTensor& fweights,
           const OptionalTensor& aweights) {
  return named("cov", [&] {
    return covariance_of(self, correction, fweights, aweights).to(real_dtype(self.dtype()));
  });
}

Tensor corrcoef(const Tensor& self) {
  return named("corrcoef", [&] {
    const Tensor covariance = covariance_of(self, 1, {}, {});
    if (covariance.dim() == 0)
      return (covariance / covariance).to(real_dtype(self.dtype()));  // NOLINT(misc-redundant-expression)
    const Tensor deviations = covariance.diagonal().sqrt();
    return (covariance / deviations / deviations.unsqueeze(1)).clamp(-1, 1).to(real_dtype(self.dtype()));
  });
}

}  // namespace tenon
