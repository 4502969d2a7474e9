#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// One value for all of an optimizer's groups, or a list with one for each.
template <class T>
class PerGroup {
 public:
  template <std::convertible_to<T> U>
  PerGroup(U value) : values_(1, T(std::move(value))), is_shared_(true) {}
  PerGroup(std::initializer_list<T> values) : values_(values) {}
  PerGroup(std::vector<T> values) : values_(std::move(values)) {}

  /// Returns the value for `group`. Throws if this is a list whose length is not `groups`.
  const T& at(size_t group, size_t groups, const char* name) const {
    TENON_CHECK(is_shared_ || values_.size() == groups, "{} has {} values, but there are {} groups", name,
                values_.size(), groups);
    return values_[is_shared_ ? 0 : group];
  }

 private:
  std::vector<T> values_;
  bool is_shared_ = false;
};

/// The base class of the schedulers, which set an optimizer's learning rates during training. A scheduler
/// stays attached to its optimizer if the optimizer is moved.
class LRScheduler {
 public:
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Advances the schedule by one step. Call it after the optimizer's step. On failure, nothing has changed.
  void step();
  /// Returns each group's current learning rate.
  std::vector<double> get_last_lr() const;

  /// Returns the step count and the initial, current and planned learning rates. The constructor's
  /// arguments are not included.
  StateDict state_dict() const;
  /// Restores the step count, and sets the optimizer's learning rates. If this scheduler has different
  /// arguments than the saved one, such as more steps, the rates follow this scheduler from the saved step.
  /// Throws if the state comes from a different kind of scheduler.
  void load_state_dict(const StateDict& state);

 protected:
  LRScheduler(std::string name, Optimizer& optimizer);
  LRScheduler(LRScheduler&&) = default;
  LRScheduler& operator=(LRScheduler&&) = default;

  /// Returns a group's learning rate after `epoch` calls of step(), given its initial
  /// rate and its current rate.
  virtual double lr_at(int64_t epoch, double base_lr, double current_lr) const;
  /// Like lr_at, for a scheduler that treats the groups differently. By default it calls lr_at.
  virtual double group_lr_at(size_t group, int64_t epoch, double base_lr, double current_lr) const;
  /// Returns the learning rate after `epoch` calls of step(), assuming that nothing else ever changes the
  /// rate. If a scheduler returns std::nullopt, as the default does, load_state_dict keeps the saved rates.
  virtual std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const;
  /// Returns a group's momentum, or Adam's first beta, if the scheduler controls it.
  virtual std::optional<double> momentum_at(size_t group, int64_t epoch) const;
  /// Sets the learning rates of epoch 0. A derived class's constructor must end with this call.
  void start();

  size_t group_count() const { return optimizer().group_count(); }

 private:
  Optimizer& optimizer() const;
  std::vector<double> base_lrs() const;
  /// Returns each group's planned_lr_at, or an empty list if the scheduler does not provide them.
  std::vector<double> planned_lrs(int64_t epoch, const std::vector<double>& base_lrs) const;
  /// Whether `saved` is the final rate of this kind of scheduler, from which it would never move. This is
  /// needed for states from before format version 3, which hold no planned rates.
  bool is_floor(size_t group, int64_t epoch, double base_lr, double saved) const;
  void move_to(int64_t epoch, const std::vector<double>& rates);

  std::string name_;
  std::shared_ptr<Optimizer*> optimizer_;
  std::vector<double> base_lrs_;
  int64_t last_epoch_ = -1;
};

}  // namespace tenon::optim
