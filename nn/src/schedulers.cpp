#include "tenon/optim/schedulers.h"

#include <cmath>
#include <numbers>

#include "saved_state.h"
#include "tenon/factories.h"

namespace tenon::optim {

LRScheduler::LRScheduler(Optimizer& optimizer) : optimizer_(&optimizer), base_lrs_(get_last_lr()) {}

void LRScheduler::start() {
  last_epoch_ = -1;
  step();
}

void LRScheduler::step() {
  // A group that was added since starts from the rate that it came with.
  while (base_lrs_.size() < optimizer_->group_count()) base_lrs_.push_back(optimizer_->lr(base_lrs_.size()));
  ++last_epoch_;
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    optimizer_->set_lr(group, lr_at(last_epoch_, base_lrs_[group], optimizer_->lr(group)));
  }
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates(optimizer_->group_count());
  for (size_t group = 0; group < rates.size(); ++group) rates[group] = optimizer_->lr(group);
  return rates;
}

StateDict LRScheduler::state_dict() const {
  return {{"last_epoch", tensor(last_epoch_)}, {"base_lrs", tensor(base_lrs_, kFloat64)}};
}

void LRScheduler::load_state_dict(const StateDict& state) try {
  StateDict unread = state;
  const auto epoch = detail::take_number<int64_t>(unread, "last_epoch");
  TENON_CHECK(epoch >= 0, "'last_epoch' is negative");
  const Tensor rates =
      detail::take_tensor(unread, "base_lrs", std::ssize(base_lrs_)).to(kCPU, kFloat64).contiguous();
  detail::check_all_read(unread);
  base_lrs_.assign(rates.data_ptr<double>(), rates.data_ptr<double>() + rates.numel());
  last_epoch_ = epoch;
} catch (...) {
  detail::rethrow_in("LRScheduler::load_state_dict");
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(options.gamma) {
  TENON_CHECK(step_size > 0 && gamma_ >= 0,
              "StepLR: needs a positive step size and a gamma of 0 or more, got {} and {}", step_size,
              gamma_);
  start();
}

double StepLR::lr_at(int64_t epoch, double /*base_lr*/, double current_lr) const {
  return epoch > 0 && epoch % step_size_ == 0 ? current_lr * gamma_ : current_lr;
}

WarmupCosineLR::WarmupCosineLR(Optimizer& optimizer, int64_t warmup_steps, int64_t total_steps,
                               const WarmupCosineLROptions& options)
    : LRScheduler(optimizer),
      warmup_steps_(warmup_steps),
      total_steps_(total_steps),
      eta_min_(options.eta_min) {
  TENON_CHECK(warmup_steps >= 0 && warmup_steps <= total_steps,
              "WarmupCosineLR: the warm-up must take from 0 to all {} steps, got {}", total_steps,
              warmup_steps);
  TENON_CHECK(eta_min_ >= 0, "WarmupCosineLR: eta_min must not be negative, got {}", eta_min_);
  start();
}

double WarmupCosineLR::lr_at(int64_t epoch, double base_lr, double /*current_lr*/) const {
  if (epoch < warmup_steps_)
    return base_lr * static_cast<double>(epoch + 1) / static_cast<double>(warmup_steps_);
  if (epoch >= total_steps_) return eta_min_;
  const double progress =
      static_cast<double>(epoch - warmup_steps_) / static_cast<double>(total_steps_ - warmup_steps_);
  return eta_min_ + (base_lr - eta_min_) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

}  // namespace tenon::optim
