#pragma once

#include <cmath>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tenon/state_dict.h"

namespace tenon::detail {
struct StateShard;
class Float32Copies;
}  // namespace tenon::detail
namespace tenon::optim {
class Optimizer;
}
namespace tenon::distributed {
StateDict full_state_dict(const optim::Optimizer& optimizer);
}

namespace tenon::optim {

/// The base class of all optimizers. Parameters without a gradient, including frozen ones, are skipped and
/// get no state. The state of a 16-bit parameter is float32 and includes a float32 master copy of the
/// parameter, which accumulates updates that are too small for 16 bits.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  /// Updates the parameters from their gradients.
  virtual void step() = 0;
  /// Makes the gradients undefined, or with `false` fills them with zeros.
  void zero_grad(bool set_to_none = true);

  /// Returns the parameters of all groups, in order.
  std::vector<Tensor> parameters() const;
  virtual size_t group_count() const = 0;
  /// Returns a group's learning rate. Throws if there is no such group.
  double lr(size_t group = 0) const;
  /// Sets the learning rate of every group, or of one group.
  void set_lr(double lr);
  void set_lr(size_t group, double lr);

  /// Returns every group's options and every parameter's state; docs/files.md lists the keys. The tensors
  /// share the optimizer's memory.
  virtual StateDict state_dict() const;
  /// Copies `state` into the optimizer. On failure, the optimizer is unchanged.
  virtual void load_state_dict(const StateDict& state);

  /// Whether the gradients have changed since the last step. If they have, a checkpoint saves them too.
  bool may_have_unused_gradients() const { return stamp_of_gradients() != stamp_at_last_step_; }

 protected:
  /// One option of a group.
  struct Setting {
    const char* name;
    std::variant<double*, bool*, int64_t*, std::string*> value;
  };

  /// A group's parameters and options, whatever the type of those options.
  struct GroupView {
    const std::vector<Tensor>& params;
    /// The learning rate comes first.
    std::vector<Setting> settings;
  };

  /// The state of one parameter. `slots` holds its state tensors in the order of Slots::names, and an
  /// unused slot is undefined.
  struct ParamState {
    Tensor param;  // held so that no other tensor can reuse the address that keys this state
    int64_t step = 0;
    std::vector<Tensor> slots;
    /// Null unless `slots` holds only this rank's shard of the state.
    std::shared_ptr<const detail::StateShard> shard;
  };

  /// Parameters that one operator call can update, because they have the same device, dtype and step count.
  /// For 16-bit parameters, `params` and `grads` are float32 copies, and the new values are written back to
  /// the parameters when the batch is destroyed.
  struct Batch {
    int64_t step;
    std::vector<Tensor> params;
    std::vector<Tensor> grads;
    std::vector<std::vector<Tensor>> slots;
    /// The full parameters for which `params` holds only this rank's shard. begin_step
    /// leaves this list empty.
    std::vector<Tensor> sharded = {};
    /// The number of elements in the full, unsharded parameters, so that all ranks form the same batches.
    int64_t elements = 0;
    std::shared_ptr<detail::Float32Copies> copies = {};
  };

  /// Names the state tensors, or slots, that are kept for each parameter. The first `required` slots always
  /// exist, and the others depend on the options.
  struct Slots {
    std::vector<const char*> names;
    size_t required;
    /// True for the built-in optimizers that update each element independently, whose state can be sharded.
    bool shardable = false;
    /// For slots that are not shaped like their parameter: returns a tensor with the
    /// slot's shape, or an undefined tensor if this parameter has no such slot.
    Tensor (*model_of)(const Tensor& param, size_t slot) = nullptr;
  };

  Optimizer(const char* name, Slots slots);
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;

  /// Returns a view that points into the group, so that set_lr and load_state_dict can write its options.
  virtual GroupView view_group(size_t group) = 0;
  /// Throws if a group's options are out of range, or do not suit its parameters.
  virtual void check_options(size_t group) const = 0;
  /// Throws unless the options are in range and the parameters are distinct leaves.
  void check_groups() const;

  /// Starts a step for one group, and returns its parameters that have a gradient, in batches. It increments
  /// each such parameter's step count, and provides the slots marked in `used`; a new slot is filled with
  /// `initial`. If no slot is used, only 16-bit parameters keep state and a step count.
  std::vector<Batch> begin_step(size_t group, std::initializer_list<bool> used, double initial = 0);
  /// Validates the gradients, and frees the state of parameters that are no longer in any group. begin_step
  /// calls this function for group 0.
  void prepare_step();
  /// Returns the float32 master copy of a 16-bit parameter, which is part of the parameter's state.
  Tensor float32_copy_of(const Tensor& param);

 private:
  friend class LRScheduler;
  friend StateDict distributed::full_state_dict(const Optimizer& optimizer);
  template <class Options>
  friend class OptimizerWith;
  template <class Options>
  friend class ElementwiseOptimizer;
  using States = std::map<const void*, ParamState>;

  GroupView group_at(size_t group) const;
  /// Returns a pointer to the group's momentum or Adam's first beta, or null if the optimizer has neither.
  double* momentum_of(size_t group);
  void check_gradients() const;
  /// In a user-defined options struct, an omitted option looks the same as one that was explicitly given its
  /// default value from `blank`. Throws if this ambiguity matters, which is when the optimizer's value in
  /// `own` differs from the default.
  void check_unambiguous(const std::vector<Setting>& given, const std::vector<Setting>& own,
                         const std::vector<Setting>& blank) const;
  /// A number that changes when a gradient is replaced or written to.
  uint64_t stamp_of_gradients() const;
  /// Implements begin_step, with three differences: it does not count a step during a graph capture, it may
  /// shard the state, and it leaves the conversion of 16-bit batches to `widen`.
  std::vector<Batch> batches_of(size_t group, ArrayRef<bool> used, double initial, bool may_shard);
  /// Replaces a batch's 16-bit parameters and gradients with float32 copies.
  static void widen(Batch& batch);
  /// Re-partitions the slots according to `shard`, or gathers them in full if `shard` is null. If the slots
  /// were sharded, all ranks must call this function.
  static void reshard(ParamState& state, std::shared_ptr<const detail::StateShard> shard);
  /// Registers the host work for each replay of a captured batch: `suit` checks that the options still match
  /// the captured state, the step count is incremented, and `prepare` is called with the new count.
  void follow_replays(size_t group, const Batch& batch, std::function<bool(Optimizer&)> suit,
                      std::function<void(Optimizer&, int64_t)> prepare);
  States read_states(StateDict& unread) const;
  ParamState read_state(StateDict& unread, size_t index, const Tensor& param) const;

  const char* name_;
  /// The derived class's slots, followed by the slot of the float32 master copy.
  Slots slots_;
  States states_;
  uint64_t stamp_at_last_step_ = 0;
  /// When a scheduler with new arguments loads a state, it replaces a group's saved learning rate with a new
  /// one. This records both rates until the next scheduler step, so that loading this optimizer or another of
  /// its schedulers does not undo the replacement. `replanned_lrs_` is keyed by group.
  struct ReplannedRate {
    double saved;
    double rate;
    const void* schedule;
  };
  std::map<size_t, ReplannedRate> replanned_lrs_;
  /// Points to this optimizer's current address, so that its schedulers can follow it when it is moved. The
  /// address becomes null when the optimizer is destroyed.
  std::shared_ptr<Optimizer*> whereabouts_ = std::make_shared<Optimizer*>(this);
};

/// The tensors to optimize, from a list in braces or a std::vector of Tensor or of nn::Parameter.
struct Params : std::vector<Tensor> {
  Params() = default;
  Params(std::initializer_list<Tensor> params) : vector(params) {}
  template <std::derived_from<Tensor> T>
  Params(const std::vector<T>& params) : vector(params.begin(), params.end()) {}
};

/// Parameters with options of their own.
template <class Options>
struct ParamGroup {
  Params params = {};
  Options options = {};
};

/// The type of a parameter group's options. It is `Options::InGroup` if that type exists, and otherwise
/// `Options`. `InGroup` has the same members as `Options`, each wrapped in std::optional.
template <class Options>
struct GroupOptionsOf {
  using Type = Options;
};
template <class Options>
  requires requires { typename Options::InGroup; }
struct GroupOptionsOf<Options> {
  using Type = typename Options::InGroup;
};

/// The base class of an optimizer whose groups have options of type `Options`; docs/training.md shows how to
/// derive from it. Define `visit_options(options, member)` next to that type, to call `member(name, value)`
/// for each option, starting with `lr`. You may also define `validate(options, params)`, to throw if the
/// options are out of range.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  using GroupOptions = typename GroupOptionsOf<Options>::Type;
  /// A parameter group as the caller passes it. An omitted option takes the optimizer's value.
  using Group = ParamGroup<GroupOptions>;

  /// The type to which a braced argument of add_param_group converts.
  struct NewGroup {
    Params params = {};
    GroupOptions options = no_options();
  };

  /// Returns the parameter groups. Their options may be changed between steps.
  std::span<ParamGroup<Options>> param_groups() { return groups_; }
  std::span<const ParamGroup<Options>> param_groups() const { return groups_; }
  /// Adds a parameter group. Throws, and adds nothing, if an option is out of range, or if a parameter is not
  /// a leaf or is already in a group.
  void add_param_group(NewGroup group) { add_group({std::move(group.params), completed(group.options)}); }
  template <class Given>
  void add_param_group(const ParamGroup<Given>& group) {
    if constexpr (std::is_same_v<Given, Options>) {
      add_group(group);
    } else {
      add_param_group({group.params, group.options});
    }
  }
  size_t group_count() const final { return groups_.size(); }

 protected:
  /// The first group's options also become the optimizer's defaults.
  OptimizerWith(const char* name, Slots slots, std::vector<ParamGroup<Options>> groups);
  OptimizerWith(const char* name, Slots slots, std::vector<Group> groups, const Options& options);

 private:
  /// Returns the options of a group that specifies none. If the options cannot be omitted individually, a
  /// learning rate of NaN marks such a group.
  static GroupOptions no_options() {
    GroupOptions options{};
    if constexpr (std::is_same_v<GroupOptions, Options>) options.lr = NAN;
    return options;
  }

  GroupView view_group(size_t group) final;
  void check_options(size_t group) const final;
  void add_group(ParamGroup<Options> group);
  Options completed(GroupOptions given) const;
  static std::vector<Setting> settings_of(Options& options);

  Options defaults_;
  std::vector<ParamGroup<Options>> groups_;
};

template <class Options>
OptimizerWith<Options>::OptimizerWith(const char* name, Slots slots, std::vector<ParamGroup<Options>> groups)
    : Optimizer(name, std::move(slots)),
      defaults_(groups.empty() ? Options() : groups[0].options),
      groups_(std::move(groups)) {
  check_groups();
}

template <class Options>
OptimizerWith<Options>::OptimizerWith(const char* name, Slots slots, std::vector<Group> groups,
                                      const Options& options)
    : Optimizer(name, std::move(slots)), defaults_(options) {
  for (Group& group : groups) groups_.push_back({std::move(group.params), completed(group.options)});
  check_groups();
}

template <class Options>
void OptimizerWith<Options>::add_group(ParamGroup<Options> group) {
  groups_.push_back(std::move(group));
  try {
    check_groups();
  } catch (...) {
    groups_.pop_back();
    throw;
  }
}

template <class Options>
Options OptimizerWith<Options>::completed(GroupOptions given) const {
  Options options = defaults_;
  const std::vector<Setting> own = settings_of(options);
  size_t index = 0;
  if constexpr (!std::is_same_v<GroupOptions, Options>) {
    visit_options(given, [&]<class T>(const char* /*name*/, const std::optional<T>& value) {
      if (value) *std::get<T*>(own[index].value) = *value;
      ++index;
    });
  } else if (!std::isnan(given.lr)) {
    Options blank{};
    check_unambiguous(settings_of(given), own, settings_of(blank));
    return given;
  }
  return options;
}

template <class Options>
std::vector<Optimizer::Setting> OptimizerWith<Options>::settings_of(Options& options) {
  std::vector<Setting> settings;
  settings.reserve(10);
  visit_options(options, [&](const char* name, auto& value) { settings.push_back({name, &value}); });
  return settings;
}

template <class Options>
Optimizer::GroupView OptimizerWith<Options>::view_group(size_t group) {
  return {groups_[group].params, settings_of(groups_[group].options)};
}

template <class Options>
void OptimizerWith<Options>::check_options(size_t group) const {
  const auto& [params, options] = groups_[group];
  TENON_CHECK(options.lr >= 0, "lr must not be negative, got {}", options.lr);
  if constexpr (requires(const Options& given) { validate(given, TensorList()); }) validate(options, params);
}

}  // namespace tenon::optim
