// The built-in learning rate schedulers, with PyTorch's options and arithmetic.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tenon/optim/scheduler.h"

namespace tenon::optim {

struct StepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rates by `gamma` after every `step_size` steps.
class StepLR final : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  int64_t step_size_;
  double gamma_;
};

struct MultiStepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rates by `gamma` at each milestone.
class MultiStepLR final : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, const MultiStepLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  std::vector<int64_t> milestones_;
  double gamma_;
};

/// Multiplies the rates by `gamma` at every step.
class ExponentialLR final : public LRScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  double gamma_;
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// Scales the rates by a factor that changes linearly from `start_factor` to `end_factor` over `total_iters`
/// steps, and then stays constant.
class LinearLR final : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  LinearLROptions options_;
};

/// Sets each learning rate to its initial value times `lr_lambda(number of steps so far)`.
class LambdaLR final : public LRScheduler {
 public:
  using Factor = std::function<double(int64_t)>;
  LambdaLR(Optimizer& optimizer, PerGroup<Factor> lr_lambda);

 private:
  double group_lr_at(size_t group, int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  PerGroup<Factor> factors_;
};

struct CosineAnnealingLROptions {
  double eta_min = 0;
};

/// Lowers the rates along a cosine curve to `eta_min`, which they reach after `t_max`
/// steps. They then rise again.
class CosineAnnealingLR final : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, const CosineAnnealingLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  int64_t t_max_;
  double eta_min_;
};

struct WarmupCosineLROptions {
  double eta_min = 0;
};

/// Raises each rate to its group's initial value in `warmup_steps` equal steps. The rate then falls along
/// half a cosine to `eta_min`, which it reaches at `total_steps` and keeps.
class WarmupCosineLR final : public LRScheduler {
 public:
  WarmupCosineLR(Optimizer& optimizer, int64_t warmup_steps, int64_t total_steps,
                 const WarmupCosineLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  int64_t warmup_steps_;
  int64_t total_steps_;
  double eta_min_;
};

struct OneCycleLROptions {
  /// Give either `total_steps`, or both `epochs` and `steps_per_epoch`.
  std::optional<int64_t> total_steps = std::nullopt;
  std::optional<int64_t> epochs = std::nullopt;
  std::optional<int64_t> steps_per_epoch = std::nullopt;
  /// The fraction of the steps during which the rate rises.
  double pct_start = 0.3;
  /// The shape of each phase: "cos" or "linear".
  std::string anneal_strategy = "cos";
  bool cycle_momentum = true;
  PerGroup<double> base_momentum = 0.85;
  PerGroup<double> max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  /// If true, the rate falls back to its initial value as fast as it rose, and then falls to its final
  /// value in a third phase.
  bool three_phase = false;
};

/// Raises the rate from `max_lr / div_factor` to `max_lr`, and then lowers it to the initial rate divided by
/// `final_div_factor`. The momentum, or Adam's first beta, moves in the opposite direction. Stepping past
/// `total_steps` is an error.
class OneCycleLR final : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, PerGroup<double> max_lr, OneCycleLROptions options);

 private:
  double group_lr_at(size_t group, int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;
  std::optional<double> momentum_at(size_t group, int64_t epoch) const override;
  double along_cycle(int64_t epoch, double first, double turning, double last) const;

  PerGroup<double> max_lr_;
  OneCycleLROptions options_;
  int64_t total_steps_ = 0;
};

struct ReduceLROnPlateauOptions {
  /// "min" for a metric that should fall, or "max" for one that should rise.
  std::string mode = "min";
  double factor = 0.1;
  int64_t patience = 10;
  /// A metric counts as improved only if it beats the best value by more than this threshold.
  double threshold = 1e-4;
  /// "rel" makes `threshold` a fraction of the best value, and "abs" makes it an absolute amount.
  std::string threshold_mode = "rel";
  /// The number of steps after a reduction during which a lack of improvement is not counted.
  int64_t cooldown = 0;
  PerGroup<double> min_lr = 0.0;
  /// A reduction is skipped if it would change the rate by no more than this amount.
  double eps = 1e-8;
};

/// Multiplies the rates by `factor` once a metric has failed to improve more than `patience` times in a row.
/// Its `step` needs the metric, so this class does not convert to an LRScheduler.
class ReduceLROnPlateau final : LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, ReduceLROnPlateauOptions options = {});

  /// Reports one measurement of the metric. A tensor `metric` must have one element.
  void step(double metric);
  void step(const Tensor& metric) { step(metric.item<double>()); }
  using LRScheduler::get_last_lr;

  /// Returns LRScheduler's state, together with the best metric and the counters for patience and cooldown.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  struct Progress {
    double best = 0;
    int64_t num_bad_epochs = 0;
    int64_t cooldown_counter = 0;
  };

  double group_lr_at(size_t group, int64_t epoch, double base_lr, double current_lr) const override;
  bool improves(double metric) const;

  ReduceLROnPlateauOptions options_;
  Progress progress_;
  bool reducing_ = false;  // whether the current step reduces the rates
};

}  // namespace tenon::optim
