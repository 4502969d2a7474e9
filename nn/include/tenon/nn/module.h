#pragma once

#include <atomic>
#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "tenon/detail/fields.h"
#include "tenon/nn/hook_handle.h"
#include "tenon/nn/parameter.h"
#include "tenon/state_dict.h"

/// Lists a module's sub-modules, parameters and buffers; write it inside the class. The names become the keys
/// of state_dict(). Omitting a member that holds a tensor is an error.
#define TENON_FIELDS(...) TENON_DETAIL_NAME_MEMBERS(tenon_fields, false, __VA_ARGS__)

/// Names the members that are deliberately excluded from a module, such as a teacher network; write it inside
/// the class. The module does not train, save or convert these members, and does not switch their mode.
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

const std::type_info* enter_hooked_class(const std::type_info& type) noexcept;
/// nn::hooked instantiates this for its caller's class. It is initialised as the program starts, so
/// register_forward_hook knows which classes run hooks before any of them has been called.
template <class T>
inline const std::type_info* const kHookedClass = enter_hooked_class(typeid(T));

Tensor pass_hooked_output(const nn::Module& module, const std::type_info* caller, Tensor output);

}  // namespace tenon::detail

namespace tenon::nn {

struct LoadOptions {
  /// Whether a missing or unexpected key is an error.
  bool strict = true;
};

/// `missing_keys` are in the module but not in the state, and `unexpected_keys` are in the state but not in
/// the module. Both are empty after a strict load.
struct LoadResult {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

/// The base class of every module. A module is a plain struct with members, TENON_FIELDS, and an operator()
/// of any signature. Modules can be moved but not copied.
class Module : public virtual tenon::detail::ModuleEnd {
 public:
  Module() noexcept;
  Module(const Module&) = delete;  // modules only move: use std::move, or emplace_back in a vector
  Module& operator=(const Module&) = delete;
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  /// Return the parameters or buffers of this module and its sub-modules, in PyTorch's order. A tied
  /// tensor appears once. Like the other functions that act on a whole module, these throw if
  /// TENON_FIELDS omits a member.
  std::vector<Tensor> parameters() const;
  StateDict named_parameters() const;
  std::vector<Tensor> buffers() const;
  StateDict named_buffers() const;
  /// Returns this module, with the name "", and then its sub-modules at any depth, each before its own. A
  /// shared module appears once.
  std::vector<std::pair<std::string, Module*>> named_modules();
  std::vector<std::pair<std::string, const Module*>> named_modules() const;

  /// Returns the parameters and the persistent buffers by name; a tied tensor appears under each of its
  /// names. The tensors share the module's memory.
  StateDict state_dict() const;
  /// Copies the values of `given` into the module, converting their dtype and device. On failure, the error
  /// lists every problem and the module is unchanged.
  LoadResult load_state_dict(const StateDict& given, LoadOptions options = {});

  /// Sets the training mode of this module and all its sub-modules. A new module is in training mode.
  /// GradMode is not affected.
  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

  /// Converts the buffers, the parameters and their gradients. Parameters are converted in place, so an
  /// existing optimizer stays valid. A dtype applies only to floating-point tensors, and a memory format only
  /// to four-dimensional tensors. After MemoryFormat::ChannelsLast, the convolutions give channels-last
  /// outputs for any input.
  void to(const TensorOptions& options);
  void to(Device device, Dtype dtype) { to(TensorOptions(dtype).device(device)); }

  /// Makes the parameters' gradients undefined, or with `false` fills them with zeros.
  void zero_grad(bool set_to_none = true);
  /// Sets `requires_grad` on every parameter. Passing `false` freezes the module.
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

  /// Calls `hook(output)` after each call of the sub-module `name`, or of this module if `name` is "". If the
  /// hook returns a defined tensor, that replaces the output. Throws if the hook could never run: the module
  /// must be built in, be a stage of a Sequential, or return its output through nn::hooked.
  template <std::invocable<const Tensor&> Hook>
  ForwardHookHandle register_forward_hook(std::string_view name, Hook hook) {
    return add_forward_hook(name, [hook = std::move(hook)](const Tensor& output) mutable -> Tensor {
      if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
        hook(output);
        return {};
      } else {
        return hook(output);
      }
    });
  }

  /// Returns `output`, and reports its shape to nn::summary if this thread is building a summary. For a
  /// built-in module, it also runs the forward hooks; nn::hooked does both for your own modules.
  Tensor reported(Tensor output) const;

  /// The settings that `<<` prints after the class's name.
  virtual std::string extra_repr() const { return {}; }

  /// Override this function to load state dicts with other key layouts. load_state_dict calls it first, to
  /// rewrite the entries of `state` whose keys start with `prefix`. It must not modify those entries' tensors
  /// in place. To support load_into, it must also work on tensors on kMeta.
  virtual void translate_state(StateDict& /*state*/, const std::string& /*prefix*/) const {}

 private:
  friend class tenon::detail::FieldRegistration;
  friend struct tenon::detail::ModuleAccess;

  void for_each_module(const std::function<void(const std::string&, Module&)>& visit) const;
  ForwardHookHandle add_forward_hook(std::string_view name, std::function<Tensor(const Tensor&)> hook);

  /// Null until `has_hook_list_` is set, which other threads may read meanwhile.
  mutable std::shared_ptr<tenon::detail::ForwardHooks> hooks_;
  const tenon::detail::FieldRegistration* most_derived_fields_ = nullptr;
  mutable std::atomic<bool> has_hook_list_ = false;
  bool training_ = true;
  bool channels_last_ = false;
  /// True after a checkpoint has restored this rank's own buffers, so that the next DataParallel does not
  /// overwrite them with rank 0's. That DataParallel clears the flag.
  bool has_buffers_of_rank_ = false;
};

/// Lets a class of your own have forward hooks: end its operator() with `return nn::hooked(*this, output);`.
/// It returns the output or the hooks' replacement, and reports the shape to nn::summary.
template <std::derived_from<Module> Self>
Tensor hooked(const Self& self, Tensor output) {
  return tenon::detail::pass_hooked_output(self, tenon::detail::kHookedClass<Self>, std::move(output));
}

/// Formats the tree of sub-modules, as PyTorch prints it.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace tenon::nn
