#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// Sets an optimizer's learning rates as training goes on. It follows the optimizer if that is moved.
class LRScheduler {
 public:
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Moves on by one. Call it after the optimizer's step.
  void step();
  /// Each group's learning rate now.
  std::vector<double> get_last_lr() const;

  /// The position, and the starting and current rates; not the constructor's arguments.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 protected:
  LRScheduler(std::string name, Optimizer& optimizer);
  LRScheduler(LRScheduler&&) = default;
  LRScheduler& operator=(LRScheduler&&) = default;

  /// A group's rate after `epoch` calls of step(), given its rate at the start and its rate so far.
  virtual double lr_at(int64_t epoch, double base_lr, double current_lr) const = 0;
  /// Sets the rates of epoch 0. A derived class's constructor ends with this.
  void start();

 private:
  Optimizer& optimizer() const;
  std::vector<double> base_lrs() const;

  std::string name_;
  std::shared_ptr<Optimizer*> optimizer_;
  std::vector<double> base_lrs_;
  int64_t last_epoch_ = -1;
};

struct StepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rates by `gamma` after every `step_size` steps.
class StepLR final : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options = {});

 private:
  double lr_at(int64_t epoch, double base_lr, double current_lr) const override;

  int64_t step_size_;
  double gamma_;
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

  int64_t warmup_steps_;
  int64_t total_steps_;
  double eta_min_;
};

}  // namespace tenon::optim
