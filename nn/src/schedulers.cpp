#include "tenon/optim/schedulers.h"

#include <cmath>
#include <numbers>

#include "saved_state.h"
#include "tenon/factories.h"

namespace tenon::optim {

namespace {

std::vector<double> take_rates(StateDict& unread, const std::string& key, size_t groups) {
  const Tensor saved = detail::take_tensor(unread, key, static_cast<int64_t>(groups));
  std::vector<double> rates(groups);
  from_blob(rates.data(), saved.sizes(), kFloat64).copy_(saved.detach());
  for (const double rate : rates) TENON_CHECK(rate >= 0, "'{}' holds the rate {}", key, rate);
  return rates;
}

}  // namespace

LRScheduler::LRScheduler(std::string name, Optimizer& optimizer)
    : name_(std::move(name)), optimizer_(optimizer.whereabouts_) {}

Optimizer& LRScheduler::optimizer() const {
  TENON_CHECK(optimizer_ && *optimizer_, "{}: its optimizer no longer exists", name_);
  return **optimizer_;
}

// A group that no step has seen yet starts from the rate that it came with.
std::vector<double> LRScheduler::base_lrs() const {
  std::vector<double> rates = base_lrs_;
  while (rates.size() < optimizer().group_count()) rates.push_back(optimizer().lr(rates.size()));
  return rates;
}

void LRScheduler::start() {
  last_epoch_ = -1;
  step();
}

void LRScheduler::step() {
  base_lrs_ = base_lrs();
  ++last_epoch_;
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    optimizer().set_lr(group, lr_at(last_epoch_, base_lrs_[group], optimizer().lr(group)));
  }
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates(optimizer().group_count());
  for (size_t group = 0; group < rates.size(); ++group) rates[group] = optimizer().lr(group);
  return rates;
}

// The name in the key keeps one kind of schedule from loading another's state.
StateDict LRScheduler::state_dict() const {
  return {{name_ + ".last_epoch", tensor(last_epoch_)},
          {"base_lrs", tensor(base_lrs(), kFloat64)},
          {"last_lrs", tensor(get_last_lr(), kFloat64)}};
}

void LRScheduler::load_state_dict(const StateDict& state) try {
  StateDict unread = state;
  const auto epoch = detail::take_number<int64_t>(unread, name_ + ".last_epoch");
  TENON_CHECK(epoch >= 0, "the saved position {} is negative", epoch);
  std::vector<double> starting = take_rates(unread, "base_lrs", optimizer().group_count());
  const std::vector<double> current = take_rates(unread, "last_lrs", starting.size());
  detail::check_all_read(unread);
  for (size_t group = 0; group < current.size(); ++group) optimizer().set_lr(group, current[group]);
  base_lrs_ = std::move(starting);
  last_epoch_ = epoch;
} catch (...) {
  detail::rethrow_in(name_ + "::load_state_dict");
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options)
    : LRScheduler("StepLR", optimizer), step_size_(step_size), gamma_(options.gamma) {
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
    : LRScheduler("WarmupCosineLR", optimizer),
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
  if (epoch < warmup_steps_) {
    return base_lr * static_cast<double>(epoch + 1) / static_cast<double>(warmup_steps_);
  }
  if (epoch >= total_steps_) return eta_min_;
  const double progress =
      static_cast<double>(epoch - warmup_steps_) / static_cast<double>(total_steps_ - warmup_steps_);
  return eta_min_ + (base_lr - eta_min_) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

}  // namespace tenon::optim
