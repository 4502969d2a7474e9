#include "tenon/optim/scheduler.h"

#include <cmath>

#include "nn/src/training/saved_state.h"
#include "tenon/factories.h"

namespace tenon::optim {

namespace {

std::vector<double> take_rates(StateDict& unread, const std::string& key, size_t groups) {
  const Tensor saved = detail::take_tensor(unread, key, static_cast<int64_t>(groups));
  std::vector<double> rates(groups);
  from_blob(rates.data(), saved.sizes(), kFloat64).copy_(saved.detach());
  for (const double rate : rates)
    TENON_CHECK(rate >= 0, "the learning rates in '{}' must not be negative, got {}", key, rate);
  return rates;
}

// `saved` is the rate that the run had, where its schedule had `planned`. What else scaled it, such as a
// second schedule, also scales the new plan.
double replanned(double saved, double planned, double planned_now) {
  const bool is_same_plan = std::abs(planned - planned_now) <= 1e-12 * planned_now;
  if (is_same_plan) return saved;
  return planned > 0 ? planned_now * (saved / planned) : planned_now;
}

}  // namespace

LRScheduler::LRScheduler(std::string name, Optimizer& optimizer)
    : name_(std::move(name)), optimizer_(optimizer.whereabouts_) {}

Optimizer& LRScheduler::optimizer() const {
  TENON_CHECK(
      optimizer_ && *optimizer_,
      "{}: the scheduler's optimizer no longer exists; keep the optimizer alive as long as the scheduler",
      name_);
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

double LRScheduler::lr_at(int64_t /*epoch*/, double /*base_lr*/, double current_lr) const {
  return current_lr;
}

double LRScheduler::group_lr_at(size_t /*group*/, int64_t epoch, double base_lr, double current_lr) const {
  return lr_at(epoch, base_lr, current_lr);
}

std::optional<double> LRScheduler::planned_lr_at(size_t /*group*/, int64_t /*epoch*/,
                                                 double /*base_lr*/) const {
  return std::nullopt;
}

std::vector<double> LRScheduler::planned_lrs(int64_t epoch, const std::vector<double>& base_lrs) const {
  std::vector<double> rates;
  for (size_t group = 0; group < base_lrs.size(); ++group) {
    const std::optional<double> rate = planned_lr_at(group, epoch, base_lrs[group]);
    if (!rate) return {};
    rates.push_back(*rate);
  }
  return rates;
}

std::optional<double> LRScheduler::momentum_at(size_t /*group*/, int64_t /*epoch*/) const {
  return std::nullopt;
}

bool LRScheduler::is_floor(size_t group, int64_t epoch, double base_lr, double saved) const {
  return planned_lr_at(group, epoch, base_lr) != base_lr && planned_lr_at(group, epoch, saved) == saved;
}

void LRScheduler::move_to(int64_t epoch, const std::vector<double>& rates) {
  std::vector<std::pair<double*, double>> momenta;
  for (size_t group = 0; group < rates.size(); ++group) {
    TENON_CHECK(rates[group] >= 0,
                "a learning rate must not be negative, but group {} would get the rate {} at step {}", group,
                rates[group], epoch);
    if (const std::optional<double> momentum = momentum_at(group, epoch)) {
      momenta.emplace_back(optimizer().momentum_of(group), *momentum);
      TENON_CHECK(momenta.back().first, "{} has no momentum to cycle; set cycle_momentum = false",
                  optimizer().name_);
    }
  }
  for (size_t group = 0; group < rates.size(); ++group) optimizer().set_lr(group, rates[group]);
  for (const auto& [option, momentum] : momenta) *option = momentum;
  last_epoch_ = epoch;
}

void LRScheduler::step() try {
  base_lrs_ = base_lrs();
  std::vector<double> rates = get_last_lr();
  for (size_t group = 0; group < rates.size(); ++group) {
    rates[group] = group_lr_at(group, last_epoch_ + 1, base_lrs_[group], rates[group]);
  }
  move_to(last_epoch_ + 1, rates);
  optimizer().replanned_lrs_.clear();
} catch (...) {
  detail::rethrow_in(name_);
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates(optimizer().group_count());
  for (size_t group = 0; group < rates.size(); ++group) rates[group] = optimizer().lr(group);
  return rates;
}

// The name in the key keeps one kind of schedule from loading another's state.
StateDict LRScheduler::state_dict() const {
  StateDict state = {{name_ + ".last_epoch", tensor(last_epoch_)},
                     {"base_lrs", tensor(base_lrs(), kFloat64)},
                     {"last_lrs", tensor(get_last_lr(), kFloat64)}};
  const std::vector<double> planned = planned_lrs(last_epoch_, base_lrs());
  if (!planned.empty()) state["planned_lrs"] = tensor(planned, kFloat64);
  return state;
}

void LRScheduler::load_state_dict(const StateDict& state) try {
  StateDict unread = state;
  const auto epoch = detail::take_number<int64_t>(unread, name_ + ".last_epoch");
  TENON_CHECK(epoch >= 0, "the saved step count must not be negative, got {}", epoch);
  std::vector<double> starting = take_rates(unread, "base_lrs", optimizer().group_count());
  const std::vector<double> saved = take_rates(unread, "last_lrs", starting.size());
  const std::vector<double> planned_now = planned_lrs(epoch, starting);
  const bool has_plan = unread.contains("planned_lrs");
  const std::vector<double> planned =
      has_plan ? take_rates(unread, "planned_lrs", starting.size()) : planned_now;
  detail::check_all_read(unread);

  std::vector<double> rates = saved;
  auto replanned_lrs = optimizer().replanned_lrs_;
  std::erase_if(replanned_lrs, [&](const auto& entry) {
    return entry.second.schedule == this || entry.second.saved != saved[entry.first];
  });
  for (const auto& [group, by_another] : replanned_lrs) rates[group] = by_another.rate;
  for (size_t group = 0; group < planned_now.size(); ++group) {
    const bool had_ended = !has_plan && is_floor(group, epoch, starting[group], saved[group]);
    const double rate = replanned(rates[group], had_ended ? 0 : planned[group], planned_now[group]);
    if (std::exchange(rates[group], rate) != rate) replanned_lrs[group] = {saved[group], rate, this};
  }
  move_to(epoch, rates);
  optimizer().replanned_lrs_ = std::move(replanned_lrs);
  base_lrs_ = std::move(starting);
} catch (...) {
  detail::rethrow_in(name_ + "::load_state_dict");
}

}  // namespace tenon::optim
