#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "tenon/detail/fields.h"
#include "tenon/nn/parameter.h"
#include "tenon/state_dict.h"

/// Inside a module, lists its sub-modules, parameters and buffers. Their names become the keys of
/// state_dict(). It is an error to forget a member that holds a tensor.
#define TENON_FIELDS(...) TENON_DETAIL_NAME_MEMBERS(tenon_fields, false, __VA_ARGS__)

/// Inside a module, names the members that are no part of it on purpose, such as a teacher network. The
/// module does not train, save or convert them, and does not switch their mode.
#define TENON_LEAVE_OUT(...) TENON_DETAIL_NAME_MEMBERS(tenon_left_out, true, __VA_ARGS__)

#define TENON_DETAIL_NAME_MEMBERS(name, leaves_out, ...)                                                     \
  void name##_list(::tenon::detail::Fields& tenon_list) {                                                    \
    ::tenon::detail::add_fields(tenon_list, #__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__);                        \
  }                                                                                                          \
  ::tenon::detail::FieldRegistration name##_registration{                                                    \
      this,                                                                                                  \
      [](auto& tenon_module, ::tenon::detail::Fields& tenon_list) { tenon_module.name##_list(tenon_list); }, \
      leaves_out};

namespace tenon::detail {
struct ModuleAccess;
}

namespace tenon::nn {

struct LoadOptions {
  /// Whether a missing or unexpected key is an error.
  bool strict = true;
};

/// The module's keys that the state lacks, and the state's that the module lacks. A strict load leaves none.
struct LoadResult {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// The base of every module: a plain struct with members, TENON_FIELDS, and an operator() of any signature.
/// Modules move but do not copy.
class Module : public virtual tenon::detail::ModuleEnd {
 public:
  Module() noexcept;
  Module(const Module&) = delete;  // modules only move: use std::move, or emplace_back in a vector
  Module& operator=(const Module&) = delete;
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  /// Those of sub-modules included, in PyTorch's order. A tied tensor appears once. Like the other functions
  /// on a whole module, it throws if TENON_FIELDS has forgotten a member.
  std::vector<Tensor> parameters() const;
  StateDict named_parameters() const;
  std::vector<Tensor> buffers() const;
  StateDict named_buffers() const;

  /// Parameters and persistent buffers under all their names. It shares the module's memory.
  StateDict state_dict() const;
  /// Copies the values in, converting them. On failure it lists every fault, and nothing has changed.
  LoadResult load_state_dict(const StateDict& given, LoadOptions options = {});

  /// Sets the mode of every sub-module too. A new module is in training mode. GradMode is not affected.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

  /// Converts the buffers, and the parameters and their gradients in place, so that an optimizer made earlier
  /// stays valid. A dtype applies to floating-point tensors, and a memory format to those of four dimensions.
  /// After MemoryFormat::ChannelsLast, the convolutions give channels-last outputs whatever their inputs.
  void to(const TensorOptions& options);
  void to(Device device, Dtype dtype) { to(TensorOptions(dtype).device(device)); }

  /// Makes the parameters' gradients undefined, or with `false` fills them with zeros.
  void zero_grad(bool set_to_none = true);
  /// With `false`, freezes every parameter.
  void requires_grad_(bool on = true);

  /// Calls `f(name, module)` on every sub-module of type T, at any depth.
  template <class T, class Function>
  void for_each(Function&& f) {
    for_each_module([&](const std::string& name, Module& module) {
      if (auto* match = dynamic_cast<T*>(&module)) f(name, *match);
    });
  }
  template <class T, class Function>
  void for_each(Function&& f) const {
    for_each_module([&](const std::string& name, const Module& module) {
      if (const auto* match = dynamic_cast<const T*>(&module)) f(name, *match);
    });
  }

  /// Returns `output`, and shows its shape to an nn::summary that this thread is making. The built-in modules
  /// end with this call, and your own may.
  Tensor reported(Tensor output) const;

  /// The settings that `<<` prints after the class's name.
  virtual std::string extra_repr() const { return {}; }

  /// Lets a module load other layouts than its own: load_state_dict first has it rewrite those entries of
  /// `state` whose keys start with `prefix`. It must not write to their tensors, and for load_into it must
  /// also work on tensors on kMeta.
  virtual void translate_state(StateDict& /*state*/, const std::string& /*prefix*/) const {}

 private:
  friend class tenon::detail::FieldRegistration;
  friend struct tenon::detail::ModuleAccess;

  void for_each_module(const std::function<void(const std::string&, Module&)>& visit) const;

  const tenon::detail::FieldRegistration* most_derived_fields_ = nullptr;
  bool training_ = true;
  bool channels_last_ = false;
  /// Set from a load of this rank's own buffers until a DataParallel has seen it.
  bool has_buffers_of_rank_ = false;
};

/// The tree of sub-modules, as PyTorch prints it.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace tenon::nn
