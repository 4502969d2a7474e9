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

/// What all optimizers share. Parameters without a gradient, frozen ones among them, are skipped and get no
/// state. The state of a 16-bit parameter is float32, and includes a float32 copy of it, in which updates
/// smaller than its last bit add up.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  /// Updates the parameters from their gradients.
  virtual void step() = 0;
  /// Makes the gradients undefined, or with `false` fills them with zeros.
  void zero_grad(bool set_to_none = true);

  /// Those of all groups, in order.
  std::vector<Tensor> parameters() const;
  virtual size_t group_count() const = 0;
  /// Throws if there is no such group.
  double lr(size_t group = 0) const;
  /// For every group, or for one.
  void set_lr(double lr);
  void set_lr(size_t group, double lr);

  /// Every group's options and every parameter's state; docs/files.md lists the keys. It shares memory.
  virtual StateDict state_dict() const;
  /// Copies the state in. On failure nothing has changed.
  virtual void load_state_dict(const StateDict& state);

  /// False if the gradients are as the last step left them. Otherwise a checkpoint keeps them.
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

  /// What is kept for one parameter. `slots` follows the optimizer's slot names; unused ones are undefined.
  struct ParamState {
    Tensor param;  // so that no other tensor can take its address
    int64_t step = 0;
    std::vector<Tensor> slots;
    /// Null unless the slots are only this rank's share.
    std::shared_ptr<const detail::StateShard> shard;
  };

  /// Parameters that one operator call can update: of one device and dtype, and at one step. For 16-bit ones,
  /// `params` and `grads` are float32 copies, and the parameters get their new values when the batch is
  /// destroyed.
  struct Batch {
    int64_t step;
    std::vector<Tensor> params;
    std::vector<Tensor> grads;
    std::vector<std::vector<Tensor>> slots;
    /// The parameters of which `params` has only this rank's share. begin_step gives none.
    std::vector<Tensor> sharded = {};
    /// Those of the whole parameters, so that all ranks form the same batches.
    int64_t elements = 0;
    std::shared_ptr<detail::Float32Copies> copies = {};
  };

  /// The tensors kept for a parameter. Those past the first `required` depend on the options.
  struct Slots {
    std::vector<const char*> names;
    size_t required;
    /// Set by the built-in optimizers that update each element apart from the others.
    bool shardable = false;
  };

  Optimizer(const char* name, Slots slots);
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;

  /// It points into the group, so that set_lr and load_state_dict can write the options.
  virtual GroupView view_group(size_t group) = 0;
  /// Throws if a group's options are out of range, or do not suit its parameters.
  virtual void check_options(size_t group) const = 0;
  /// Throws unless the options are in range and the parameters are distinct leaves.
  void check_groups() const;

  /// Counts a step for each parameter of the group that has a gradient, and gives each the slots that are
  /// `used`, filled with `initial` at first. With none used, nothing is kept or counted, except for 16-bit
  /// parameters.
  std::vector<Batch> begin_step(size_t group, std::initializer_list<bool> used, double initial = 0);
  /// Checks the gradients, and lets go of the state of parameters that are in no group any more. begin_step
  /// does this for the first group.
  void prepare_step();
  /// The float32 copy of a 16-bit parameter, which is part of its state.
  Tensor float32_copy_of(const Tensor& param);

 private:
  friend class LRScheduler;
  friend StateDict distributed::full_state_dict(const Optimizer& optimizer);
  template <class Options>
  friend class OptimizerWith;
  using States = std::map<const void*, ParamState>;

  GroupView group_at(size_t group) const;
  /// The momentum, or Adam's first beta. Null if there is neither.
  double* momentum_of(size_t group);
  void check_gradients() const;
  /// A user's own options cannot tell one that was left out from one that was given its `blank` value. This
  /// throws where that matters, because the optimizer's `own` is different.
  void check_unambiguous(const std::vector<Setting>& given, const std::vector<Setting>& own,
                         const std::vector<Setting>& blank) const;
  /// A number that changes when a gradient is replaced or written to.
  uint64_t stamp_of_gradients() const;
  /// The same as begin_step, except that during a capture it counts nothing, that it may shard, and that it
  /// leaves 16-bit batches for `widen` to finish.
  std::vector<Batch> batches_of(size_t group, ArrayRef<bool> used, double initial, bool may_shard);
  /// Puts float32 copies in place of a batch's 16-bit parameters and gradients.
  static void widen(Batch& batch);
  /// Cuts the slots anew, or with null makes them whole. If they were sharded, all ranks must call it.
  static void reshard(ParamState& state, std::shared_ptr<const detail::StateShard> shard);
  /// Has each replay of a captured batch check that the options still `suit` its state, count a step, and
  /// tell `prepare` of it.
  void follow_replays(size_t group, const Batch& batch, std::function<bool(Optimizer&)> suit,
                      std::function<void(Optimizer&, int64_t)> prepare);
  States read_states(StateDict& unread) const;
  ParamState read_state(StateDict& unread, size_t index, const Tensor& param) const;

  const char* name_;
  /// Those of the derived class, and last the float32 copy.
  Slots slots_;
  States states_;
  uint64_t stamp_at_last_step_ = 0;
  /// By group, from the load of a schedule with new arguments until its next step: the rate that was saved,
  /// and the one that took its place. It holds against the loads of this optimizer and of its other
  /// schedules.
  struct ReplannedRate {
    double saved;
    double rate;
    const void* schedule;
  };
  std::map<size_t, ReplannedRate> replanned_lrs_;
  /// Where this optimizer is now, for its schedulers to follow through moves. Null once it is gone.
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

/// The type in which a group gives its options. It is `Options::InGroup` if there is one, which has the same
/// members, each as a std::optional.
template <class Options>
struct GroupOptionsOf {
  using Type = Options;
};
template <class Options>
  requires requires { typename Options::InGroup; }
struct GroupOptionsOf<Options> {
  using Type = typename Options::InGroup;
};

/// An optimizer whose groups have options of one type; docs/training.md derives one. Beside that type,
/// `visit_options(options, member)` calls `member(name, value)` for each option, `lr` first, and an optional
/// `validate(options, params)` throws if they are out of range.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  using GroupOptions = typename GroupOptionsOf<Options>::Type;
  /// A group as it is given. An option that it leaves out is the optimizer's.
  using Group = ParamGroup<GroupOptions>;

  /// What add_param_group makes of a group in braces.
  struct NewGroup {
    Params params = {};
    GroupOptions options = no_options();
  };

  /// Their options may be changed between steps.
  std::span<ParamGroup<Options>> param_groups() { return groups_; }
  std::span<const ParamGroup<Options>> param_groups() const { return groups_; }
  /// Throws, and adds nothing, if an option is out of range or a parameter is no leaf or is already listed.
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
  /// The first group's options are also the optimizer's.
  OptimizerWith(const char* name, Slots slots, std::vector<ParamGroup<Options>> groups);
  OptimizerWith(const char* name, Slots slots, std::vector<Group> groups, const Options& options);

  /// A whole step of a built-in optimizer that is one operator for each batch, in a form that graphs capture.
  template <class Update>
  void for_each_batch(const Update& update);

 private:
  /// Where options cannot be left out one by one, a rate of NaN marks a group that gives none.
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
