#include "tenon/optim/grad_scaler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/src/device/capture.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/training/saved_state.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon::optim {
namespace {

float checked_scale(double scale) {
  TENON_CHECK(scale >= std::numeric_limits<float>::min() && scale <= std::numeric_limits<float>::max(),
              "GradScaler: the scale must be a positive float32, got {}", scale);
  return static_cast<float>(scale);
}

// A sum is not finite if one of its terms is not, and costs one pass. It may also have overflowed.
bool all_finite(const std::vector<Tensor>& grads) {
  std::vector<Tensor> sums;
  sums.reserve(grads.size());
  for (const Tensor& grad : grads) sums.push_back(grad.sum().to(grads[0].device()));
  return std::isfinite(stack(sums).sum().item<double>()) ||
         std::ranges::all_of(grads, [](const Tensor& grad) { return grad.isfinite().all().item<bool>(); });
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(options), scale_(checked_scale(options.init_scale)) {
  TENON_CHECK(options.growth_factor > 1, "GradScaler: growth_factor must be above 1, got {}",
              options.growth_factor);
  TENON_CHECK(options.backoff_factor > 0 && options.backoff_factor < 1,
              "GradScaler: backoff_factor must be between 0 and 1, got {}", options.backoff_factor);
  TENON_CHECK(options.growth_interval > 0, "GradScaler: growth_interval must be positive, got {}",
              options.growth_interval);
}

Tensor GradScaler::scale(const Tensor& loss) const {
  if (!options_.enabled) return loss;
  detail::refuse_in_capture(
      "a GradScaler checks the gradients on the CPU, which a replay would not repeat; use bfloat16, which "
      "needs no loss scaling");
  return loss * scalar_tensor(scale_, kFloat32);
}

void GradScaler::unscale_(Optimizer& optimizer) {
  if (!options_.enabled) return;
  TENON_CHECK(!unscaled_.contains(&optimizer),
              "GradScaler::unscale_: this optimizer's gradients are already unscaled; call update() first");
  std::vector<Tensor> grads;
  const std::vector<Tensor> params = optimizer.parameters();
  for (const Tensor& param : params) {
    if (!param.grad().defined()) continue;
    TENON_CHECK(param.grad().dtype() != kFloat16,
                "GradScaler: float16 gradients would vanish when unscaled; keep the weights in float32");
    grads.push_back(param.grad());
  }
  TENON_CHECK(!grads.empty(), "GradScaler: no parameter has a gradient; call scale(loss).backward() first");
  const NoGradGuard no_grad;
  for (const Tensor& grad : grads) grad.mul_(1 / static_cast<double>(scale_));
  bool finite = all_finite(grads);
  // Ranks that hold different experts must still skip a step together.
  for (const distributed::Group& group : detail::shardings_of(params)) {
    group.all_reduce(from_blob(&finite, {}, kBool), distributed::ReduceOp::Min);
  }
  unscaled_[&optimizer] = {.finite = finite};
}

bool GradScaler::step(Optimizer& optimizer) {
  if (options_.enabled) {
    if (!unscaled_.contains(&optimizer)) unscale_(optimizer);
    Unscaled& state = unscaled_.at(&optimizer);
    TENON_CHECK(
        !std::exchange(state.stepped, true),
        "GradScaler::step: this optimizer has had its step since the last update(); call update() first");
    if (!state.finite) return false;
  }
  optimizer.step();
  return true;
}

void GradScaler::update(std::optional<double> new_scale) {
  if (!options_.enabled) return;
  TENON_CHECK(new_scale || !unscaled_.empty(),
              "GradScaler::update: no gradients were checked for infinities since the last update(); call "
              "step() first");
  if (new_scale) {
    scale_ = checked_scale(*new_scale);
  } else if (std::ranges::any_of(unscaled_, [](const auto& entry) { return !entry.second.finite; })) {
    // At 0 it could never grow again.
    scale_ =
        std::max(static_cast<float>(scale_ * options_.backoff_factor), std::numeric_limits<float>::min());
    finite_steps_ = 0;
  } else if (++finite_steps_ >= options_.growth_interval) {
    const double grown = scale_ * options_.growth_factor;
    if (grown <= std::numeric_limits<float>::max()) scale_ = static_cast<float>(grown);
    finite_steps_ = 0;
  }
  unscaled_.clear();
}

StateDict GradScaler::state_dict() const {
  if (!options_.enabled) return {};
  return {{"scale", tensor(scale_, kFloat64)},
          {"growth_factor", tensor(options_.growth_factor, kFloat64)},
          {"backoff_factor", tensor(options_.backoff_factor, kFloat64)},
          {"growth_interval", tensor(options_.growth_interval)},
          {"_growth_tracker", tensor(finite_steps_)}};
}

void GradScaler::load_state_dict(const StateDict& state) try {
  if (!options_.enabled) return;
  StateDict unread = state;
  GradScaler loaded({.init_scale = detail::take_number<double>(unread, "scale"),
                     .growth_factor = detail::take_number<double>(unread, "growth_factor"),
                     .backoff_factor = detail::take_number<double>(unread, "backoff_factor"),
                     .growth_interval = detail::take_number<int64_t>(unread, "growth_interval")});
  loaded.finite_steps_ = detail::take_number<int64_t>(unread, "_growth_tracker");
  TENON_CHECK(loaded.finite_steps_ >= 0 && loaded.finite_steps_ < loaded.options_.growth_interval,
              "'_growth_tracker' must be from 0 to growth_interval - 1, got {}", loaded.finite_steps_);
  detail::check_all_read(unread);
  *this = std::move(loaded);
} catch (...) {
  detail::rethrow_in("GradScaler::load_state_dict");
}

}  // namespace tenon::optim
