#include "tenon/optim/schedulers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/src/training/saved_state.h"
#include "tenon/factories.h"

namespace tenon::optim {
namespace {

// From 1 to 0 as `progress` goes from 0 to 1.
double half_cosine(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

double linear_factor(const LinearLROptions& options, int64_t epoch) {
  if (options.total_iters <= 0) return options.start_factor;
  return std::lerp(options.start_factor, options.end_factor,
                   ratio(std::min(epoch, options.total_iters), options.total_iters));
}

}  // namespace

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

std::optional<double> StepLR::planned_lr_at(size_t /*group*/, int64_t epoch, double base_lr) const {
  const int64_t decays = epoch / step_size_;
  return base_lr * std::pow(gamma_, decays);
}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones,
                         const MultiStepLROptions& options)
    : LRScheduler("MultiStepLR", optimizer), milestones_(std::move(milestones)), gamma_(options.gamma) {
  TENON_CHECK(gamma_ >= 0, "MultiStepLR: gamma must not be negative, got {}", gamma_);
  start();
}

double MultiStepLR::lr_at(int64_t epoch, double /*base_lr*/, double current_lr) const {
  return current_lr * std::pow(gamma_, std::ranges::count(milestones_, epoch));
}

std::optional<double> MultiStepLR::planned_lr_at(size_t /*group*/, int64_t epoch, double base_lr) const {
  const auto is_reached = [&](int64_t milestone) { return milestone >= 0 && milestone <= epoch; };
  return base_lr * std::pow(gamma_, std::ranges::count_if(milestones_, is_reached));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler("ExponentialLR", optimizer), gamma_(gamma) {
  TENON_CHECK(gamma_ >= 0, "ExponentialLR: gamma must not be negative, got {}", gamma_);
  start();
}

double ExponentialLR::lr_at(int64_t epoch, double /*base_lr*/, double current_lr) const {
  return epoch > 0 ? current_lr * gamma_ : current_lr;
}

std::optional<double> ExponentialLR::planned_lr_at(size_t /*group*/, int64_t epoch, double base_lr) const {
  return base_lr * std::pow(gamma_, epoch);
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : LRScheduler("LinearLR", optimizer), options_(options) {
  TENON_CHECK(options.start_factor > 0 && options.start_factor <= 1 && options.end_factor >= 0 &&
                  options.end_factor <= 1,
              "LinearLR: start_factor must be in (0, 1] and end_factor in [0, 1], got {} and {}",
              options.start_factor, options.end_factor);
  start();
}

// This and the cosine scale the current rate, so that schedules on one optimizer multiply, as in PyTorch.
double LinearLR::lr_at(int64_t epoch, double /*base_lr*/, double current_lr) const {
  if (epoch == 0) return current_lr * options_.start_factor;
  if (epoch > options_.total_iters) return current_lr;
  return current_lr * linear_factor(options_, epoch) / linear_factor(options_, epoch - 1);
}

std::optional<double> LinearLR::planned_lr_at(size_t /*group*/, int64_t epoch, double base_lr) const {
  return base_lr * linear_factor(options_, epoch);
}

LambdaLR::LambdaLR(Optimizer& optimizer, PerGroup<Factor> lr_lambda)
    : LRScheduler("LambdaLR", optimizer), factors_(std::move(lr_lambda)) {
  start();
}

double LambdaLR::group_lr_at(size_t group, int64_t epoch, double base_lr, double /*current_lr*/) const {
  const Factor& factor = factors_.at(group, group_count(), "lr_lambda");
  TENON_CHECK(factor, "lr_lambda is an empty function");
  return base_lr * factor(epoch);
}

std::optional<double> LambdaLR::planned_lr_at(size_t group, int64_t epoch, double base_lr) const {
  return group_lr_at(group, epoch, base_lr, base_lr);
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max,
                                     const CosineAnnealingLROptions& options)
    : LRScheduler("CosineAnnealingLR", optimizer), t_max_(t_max), eta_min_(options.eta_min) {
  TENON_CHECK(t_max > 0 && eta_min_ >= 0,
              "CosineAnnealingLR: needs a positive t_max and an eta_min of 0 or more, got {} and {}", t_max,
              eta_min_);
  start();
}

double CosineAnnealingLR::lr_at(int64_t epoch, double base_lr, double current_lr) const {
  if (epoch == 0) return current_lr;
  const double height = half_cosine(ratio(epoch, t_max_));
  const bool leaves_trough = (epoch - 1) % t_max_ == 0 && (epoch - 1) / t_max_ % 2 == 1;
  if (leaves_trough) return current_lr + (base_lr - eta_min_) * height;
  return eta_min_ + (current_lr - eta_min_) * height / half_cosine(ratio(epoch - 1, t_max_));
}

std::optional<double> CosineAnnealingLR::planned_lr_at(size_t /*group*/, int64_t epoch,
                                                       double base_lr) const {
  return eta_min_ + (base_lr - eta_min_) * half_cosine(ratio(epoch, t_max_));
}

WarmupCosineLR::WarmupCosineLR(Optimizer& optimizer, int64_t warmup_steps, int64_t total_steps,
                               const WarmupCosineLROptions& options)
    : LRScheduler("WarmupCosineLR", optimizer),
      warmup_steps_(warmup_steps),
      total_steps_(total_steps),
      eta_min_(options.eta_min) {
  TENON_CHECK(warmup_steps >= 0 && warmup_steps <= total_steps,
              "WarmupCosineLR: warmup_steps must be from 0 to total_steps, which is {}, got {}", total_steps,
              warmup_steps);
  TENON_CHECK(eta_min_ >= 0, "WarmupCosineLR: eta_min must not be negative, got {}", eta_min_);
  start();
}

double WarmupCosineLR::lr_at(int64_t epoch, double base_lr, double /*current_lr*/) const {
  if (epoch < warmup_steps_) {
    return base_lr * static_cast<double>(epoch + 1) / static_cast<double>(warmup_steps_);
  }
  if (epoch >= total_steps_) return eta_min_;
  return eta_min_ +
         (base_lr - eta_min_) * half_cosine(ratio(epoch - warmup_steps_, total_steps_ - warmup_steps_));
}

std::optional<double> WarmupCosineLR::planned_lr_at(size_t /*group*/, int64_t epoch, double base_lr) const {
  return lr_at(epoch, base_lr, base_lr);
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, PerGroup<double> max_lr, OneCycleLROptions options)
    : LRScheduler("OneCycleLR", optimizer), max_lr_(std::move(max_lr)), options_(std::move(options)) {
  const OneCycleLROptions& o = options_;
  const bool counted = o.total_steps ? *o.total_steps > 0 : o.epochs > 0 && o.steps_per_epoch > 0;
  TENON_CHECK(counted, "OneCycleLR: needs a positive total_steps, or positive epochs and steps_per_epoch");
  TENON_CHECK(o.total_steps || *o.epochs <= INT64_MAX / *o.steps_per_epoch,
              "OneCycleLR: {} epochs of {} steps are too many", *o.epochs, *o.steps_per_epoch);
  total_steps_ = o.total_steps ? *o.total_steps : *o.epochs * *o.steps_per_epoch;
  TENON_CHECK(o.pct_start >= 0 && o.pct_start <= 1, "OneCycleLR: pct_start must be from 0 to 1, got {}",
              o.pct_start);
  TENON_CHECK(o.anneal_strategy == "cos" || o.anneal_strategy == "linear",
              "OneCycleLR: anneal_strategy must be 'cos' or 'linear', got '{}'", o.anneal_strategy);
  TENON_CHECK(o.div_factor > 0 && o.final_div_factor > 0,
              "OneCycleLR: div_factor and final_div_factor must be positive, got {} and {}", o.div_factor,
              o.final_div_factor);
  start();
}

// From `first` to `turning`, with three phases back to `first`, and on to `last`.
double OneCycleLR::along_cycle(int64_t epoch, double first, double turning, double last) const {
  TENON_CHECK(
      epoch <= total_steps_,
      "step {} is past the {} steps that the cycle has; raise total_steps, or stop stepping the scheduler",
      epoch, total_steps_);
  const auto now = static_cast<double>(epoch);
  const auto phase = [&](double begin, double end, double from, double to) {
    const double progress = end == begin ? 1 : (now - begin) / (end - begin);
    return std::lerp(to, from, options_.anneal_strategy == "cos" ? half_cosine(progress) : 1 - progress);
  };
  const double turn = options_.pct_start * static_cast<double>(total_steps_) - 1;
  const auto finish = static_cast<double>(total_steps_ - 1);
  if (now <= turn) return phase(0, turn, first, turning);
  if (!options_.three_phase) return phase(turn, finish, turning, last);
  return now <= 2 * turn ? phase(turn, 2 * turn, turning, first) : phase(2 * turn, finish, first, last);
}

double OneCycleLR::group_lr_at(size_t group, int64_t epoch, double /*base_lr*/, double /*current_lr*/) const {
  const double highest = max_lr_.at(group, group_count(), "max_lr");
  TENON_CHECK(highest >= 0, "max_lr must not be negative, got {}", highest);
  const double first = highest / options_.div_factor;
  // A line passes zero in the step after the last update.
  return std::max(0.0, along_cycle(epoch, first, highest, first / options_.final_div_factor));
}

std::optional<double> OneCycleLR::planned_lr_at(size_t group, int64_t epoch, double base_lr) const {
  return group_lr_at(group, epoch, base_lr, base_lr);
}

std::optional<double> OneCycleLR::momentum_at(size_t group, int64_t epoch) const {
  if (!options_.cycle_momentum) return std::nullopt;
  const double highest = options_.max_momentum.at(group, group_count(), "max_momentum");
  return along_cycle(epoch, highest, options_.base_momentum.at(group, group_count(), "base_momentum"),
                     highest);
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, ReduceLROnPlateauOptions options)
    : LRScheduler("ReduceLROnPlateau", optimizer), options_(std::move(options)) {
  const ReduceLROnPlateauOptions& o = options_;
  TENON_CHECK(o.factor >= 0 && o.factor < 1,
              "ReduceLROnPlateau: the factor must be from 0 to below 1, got {}", o.factor);
  TENON_CHECK(o.mode == "min" || o.mode == "max", "ReduceLROnPlateau: mode must be 'min' or 'max', got '{}'",
              o.mode);
  TENON_CHECK(o.threshold_mode == "rel" || o.threshold_mode == "abs",
              "ReduceLROnPlateau: threshold_mode must be 'rel' or 'abs', got '{}'", o.threshold_mode);
  progress_.best = o.mode == "min" ? HUGE_VAL : -HUGE_VAL;
  start();
}

bool ReduceLROnPlateau::improves(double metric) const {
  const double margin = options_.mode == "min" ? -options_.threshold : options_.threshold;
  const double bar =
      options_.threshold_mode == "rel" ? progress_.best * (1 + margin) : progress_.best + margin;
  return options_.mode == "min" ? metric < bar : metric > bar;
}

void ReduceLROnPlateau::step(double metric) {
  Progress next = progress_;
  ++next.num_bad_epochs;
  if (improves(metric)) next = {metric, 0, next.cooldown_counter};
  if (next.cooldown_counter > 0) next = {next.best, 0, next.cooldown_counter - 1};
  reducing_ = next.num_bad_epochs > options_.patience;
  if (reducing_) next = {next.best, 0, options_.cooldown};
  LRScheduler::step();
  progress_ = next;
}

double ReduceLROnPlateau::group_lr_at(size_t group, int64_t /*epoch*/, double /*base_lr*/,
                                      double current_lr) const {
  const double reduced =
      std::max(current_lr * options_.factor, options_.min_lr.at(group, group_count(), "min_lr"));
  return reducing_ && current_lr - reduced > options_.eps ? reduced : current_lr;
}

StateDict ReduceLROnPlateau::state_dict() const {
  StateDict state = LRScheduler::state_dict();
  state["best"] = tensor(progress_.best, kFloat64);
  state["num_bad_epochs"] = tensor(progress_.num_bad_epochs);
  state["cooldown_counter"] = tensor(progress_.cooldown_counter);
  return state;
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) try {
  StateDict unread = state;
  const Progress saved = {detail::take_number<double>(unread, "best"),
                          detail::take_number<int64_t>(unread, "num_bad_epochs"),
                          detail::take_number<int64_t>(unread, "cooldown_counter")};
  LRScheduler::load_state_dict(unread);
  progress_ = saved;
} catch (...) {
  detail::rethrow_in("ReduceLROnPlateau::load_state_dict");
}

}  // namespace tenon::optim
