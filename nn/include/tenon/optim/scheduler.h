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

  /// Throws unless it fits that many groups.
  const T& at(size_t group, size_t groups, const char* name) const {
    TENON_CHECK(is_shared_ || values_.size() == groups, "{} has {} values, but there are {} groups", name,
                values_.size(), groups);
    return values_[is_shared_ ? 0 : group];
  }

 private:
  std::vector<T> values_;
  bool is_shared_ = false;
};

/// Sets an optimizer's learning rates as training goes on. It follows the optimizer if that is moved.
class LRScheduler {
 public:
  LRScheduler(const LRScheduler&) = delete;
  LRScheduler& operator=(const LRScheduler&) = delete;
  virtual ~LRScheduler() = default;

  /// Moves on by one. Call it after the optimizer's step. On failure nothing has changed.
  void step();
  /// Each group's learning rate now.
  std::vector<double> get_last_lr() const;

  /// The position, and the starting and current rates; not the constructor's arguments.
  StateDict state_dict() const;
  /// Also sets the optimizer's rates. If this schedule has other arguments than the saved one, such as more
  /// steps, the rates become those of this one at the saved position. Throws on the state of another kind of
  /// schedule.
  void load_state_dict(const StateDict& state);

 protected:
  LRScheduler(std::string name, Optimizer& optimizer);
  LRScheduler(LRScheduler&&) = default;
  LRScheduler& operator=(LRScheduler&&) = default;

  /// A group's rate after `epoch` calls of step(), given its rate at the start and its rate so far.
  virtual double lr_at(int64_t epoch, double base_lr, double current_lr) const;
  /// The same, for a schedule that tells the groups apart.
  virtual double group_lr_at(size_t group, int64_t epoch, double base_lr, double current_lr) const;
  /// The rate after `epoch` calls of step() if nothing else ever changed it. A schedule that does not give it
  /// keeps the saved rates in a load.
  virtual std::optional<double> planned_lr_at(size_t group, int64_t epoch, double base_lr) const;
  /// A group's momentum, or Adam's first beta, if the schedule sets that.
  virtual std::optional<double> momentum_at(size_t group, int64_t epoch) const;
  /// Sets the rates of epoch 0. A derived class's constructor ends with this.
  void start();

  size_t group_count() const { return optimizer().group_count(); }

 private:
  Optimizer& optimizer() const;
  std::vector<double> base_lrs() const;
  /// Empty if the schedule does not give them.
  std::vector<double> planned_lrs(int64_t epoch, const std::vector<double>& base_lrs) const;
  /// For a state from before format version 3, which has no plan: whether `saved` is where this kind of
  /// schedule ends, and from where it would never move.
  bool is_floor(size_t group, int64_t epoch, double base_lr, double saved) const;
  void move_to(int64_t epoch, const std::vector<double>& rates);

  std::string name_;
  std::shared_ptr<Optimizer*> optimizer_;
  std::vector<double> base_lrs_;
  int64_t last_epoch_ = -1;
};

}  // namespace tenon::optim
