#include "tenon/nn/clip_grad.h"

#include "nn/src/distributed/sharding.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon::nn {

Tensor clip_grad_norm_(TensorList parameters, double max_norm, double norm_type) {
  TENON_CHECK(max_norm >= 0, "clip_grad_norm_: max_norm must not be negative, got {}", max_norm);
  const NoGradGuard no_grad;
  std::vector<Tensor> grads;
  // Adds the gradients that are sharded over `group`, or with null the whole ones, and returns their norms.
  const auto collect = [&](const detail::GroupState* group) {
    std::vector<Tensor> norms;
    for (const Tensor& parameter : parameters) {
      if (!parameter.grad().defined()) continue;
      const distributed::Group* own = detail::sharding_of(parameter);
      if ((own != nullptr ? own->state() : nullptr) != group) continue;
      grads.push_back(parameter.grad());
      norms.push_back(widen(parameter.grad()).norm(norm_type).to(grads[0].device()));
    }
    return norms;
  };
  // Every rank has the whole gradients, which count once. Each has its own part of a sharded one.
  std::vector<Tensor> norms = collect(nullptr);
  for (const distributed::Group& group : detail::shardings_of(parameters)) {
    const std::vector<Tensor> parts = collect(group.state());
    if (parts.empty()) continue;
    for (const Tensor& norm : group.all_gather(stack(parts)).norm(norm_type, 0).unbind(0))
      norms.push_back(norm);
  }
  if (grads.empty()) return zeros({});
  Tensor total = stack(norms).norm(norm_type);
  const Tensor factor = (max_norm / (total + 1e-6)).clamp_max(1);
  for (const Tensor& grad : grads) grad.mul_(factor.to(grad.device()));
  return total;
}

void clip_grad_value_(TensorList parameters, double clip_value) {
  TENON_CHECK(clip_value >= 0, "clip_grad_value_: clip_value must not be negative, got {}", clip_value);
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined()) parameter.grad().clamp_(-clip_value, clip_value);
  }
}

}  // namespace tenon::nn
