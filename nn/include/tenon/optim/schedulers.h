// The built-in schedules, with PyTorch's options and arithmetic.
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

/// Scales the rates by a factor that moves evenly from `start_factor` to `end_factor`, and stays there.
class LinearLR final : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;
  std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const override;

  LinearLROptions options_;
};

/// Each rate is its starting one times `lr_lambda(steps so far)`.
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

/// Follows a cosine down to `eta_min`, which it reaches after `t_max` steps, and then up again.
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

/// Rises in `warmup_steps` equal steps to each group's rate, then follows half a cosine down to `eta_min`,
/// which it reaches at `total_steps` and keeps.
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
  /// Give this, or both of the next two.
  std::optional<int64_t> total_steps = std::nullopt;
  std::optional<int64_t> epochs = std::nullopt;
  std::optional<int64_t> steps_per_epoch = std::nullopt;
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  /// Or "linear".
  std::string anneal_strategy = "cos";
  bool cycle_momentum = true;
  PerGroup<double> base_momentum = 0.85;
  PerGroup<double> max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  /// The rate falls back to its start as fast as it rose, and only then to its end.
  bool three_phase = false;
};

/// Rises from `max_lr / div_factor` to `max_lr`, and falls to `final_div_factor` times less than it began
/// with. The momentum, or Adam's first beta, moves the other way. A step past `total_steps` is an error.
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
  /// Or "max", for a metric that should rise.
  std::string mode = "min";
  double factor = 0.1;
  int64_t patience = 10;
  /// A metric improves only if it beats the best by this share of it, or with "abs" by this amount.
  double threshold = 1e-4;
  /// Or "abs".
  std::string threshold_mode = "rel";
  /// So many steps after a reduction do not count as failures.
  int64_t cooldown = 0;
  PerGroup<double> min_lr = 0.0;
  /// A reduction of no more than this is skipped.
  double eps = 1e-8;
};

/// Multiplies the rates by `factor` once a metric has failed to improve more than `patience` times in a row.
/// It cannot step without that metric, so it does not convert to an LRScheduler.
class ReduceLROnPlateau final : LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, ReduceLROnPlateauOptions options = {});

  /// Call it once for each measurement. A tensor must have one element.
  void step(double metric);
  void step(const Tensor& metric) { step(metric.item<double>()); }
  using LRScheduler::get_last_lr;

  /// As LRScheduler's, with the best metric and the two counters.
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
  bool reducing_ = false;  // in the step that is under way
};

}  // namespace tenon::optim
