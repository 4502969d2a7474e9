#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::detail {

/// A type-erased reference to a module that maps one tensor to one tensor.
struct Stage {
  template <class T>
  static Stage of(T& module) {
    return {&module, [](const nn::Module& stage, const Tensor& x) -> Tensor {
              return static_cast<T&>(const_cast<nn::Module&>(stage))(x);
            }};
  }

  const nn::Module* module;
  Tensor (*call)(const nn::Module&, const Tensor&);
};

Tensor run_stages(const char* caller, ArrayRef<Stage> stages, const Tensor& input);

}  // namespace tenon::detail

namespace tenon::nn {

/// A module that maps one tensor to one tensor. Pass it as a temporary or with std::move.
template <class T>
concept TensorToTensorModule =
    std::derived_from<T, Module> && std::is_invocable_r_v<Tensor, T&, const Tensor&>;

/// Sets, for all threads, whether a Sequential replaces consecutive built-in modules with a matching fused
/// operator from tenon/fused_layers.h. On by default. Fusion changes the results only by rounding.
void set_fusion_enabled(bool enabled);
bool fusion_enabled();

/// Applies the modules in order, and fuses them as a Sequential would:
/// `chain(x, conv1, bn1, nn::ReLU())`. Use it in a model whose layers are named members, so that its
/// state dict keys are names instead of indices.
template <class... Modules>
  requires(TensorToTensorModule<std::remove_reference_t<Modules>> && ...)
Tensor chain(const Tensor& input, Modules&&... modules) {
  return tenon::detail::run_stages("chain", {tenon::detail::Stage::of(modules)...}, input);
}

/// Applies its modules in order. Their state dict keys are their indices.
class Sequential : public Module {
 public:
  Sequential() = default;

  /// If the only argument is a Sequential, it is moved instead of nested. Use push_back to nest it.
  template <TensorToTensorModule... Modules>
    requires(sizeof...(Modules) > 1 || !(std::same_as<Modules, Sequential> || ...))
  Sequential(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  // The compiler quotes the line of a deleted function, so the trailing comments tell the user what to do.
  template <class... Modules>
    requires(sizeof...(Modules) > 1 && !(TensorToTensorModule<Modules> && ...))
  Sequential(Modules&&...) = delete;  // std::move each module in; each needs Tensor operator()(const Tensor&)
  template <class T>
  void push_back(T&) = delete;  // modules do not copy: std::move it in

  /// Appends `module` and takes ownership of it. References to the earlier modules stay valid.
  template <TensorToTensorModule T>
  void push_back(T&& module) {
    moved_.from = false;
    modules_.push_back(std::make_unique<T>(std::forward<T>(module)));
    stages_.push_back(tenon::detail::Stage::of(static_cast<T&>(*modules_.back())));
  }

  /// Applies the modules to `input`. Consecutive built-in modules may be fused; see set_fusion_enabled.
  Tensor operator()(const Tensor& input) const;

  size_t size() const { return stages_.size(); }

  /// Returns the module at `index`. Throws if the index is out of range, or if the module is not a T.
  template <class T>
  T& at(size_t index) {
    auto* module = dynamic_cast<T*>(&module_at(index));
    if (module == nullptr) fail_wrong_type(index);
    return *module;
  }
  template <class T>
  const T& at(size_t index) const {
    return const_cast<Sequential&>(*this).at<T>(index);
  }

 private:
  Module& module_at(size_t index) const;
  [[noreturn]] void fail_wrong_type(size_t index) const;
  static void list_stages(Module& module, tenon::detail::Fields& fields);

  // Marks a moved-from Sequential, which would otherwise behave like an empty one and
  // silently return its input.
  struct Moved {
    Moved() = default;
    Moved(Moved&& other) noexcept : from(std::exchange(other.from, true)) {}
    Moved& operator=(Moved&& other) noexcept { return from = std::exchange(other.from, true), *this; }
    bool from = false;
  };

  Moved moved_;
  std::vector<std::unique_ptr<Module>> modules_;
  std::vector<tenon::detail::Stage> stages_;
  tenon::detail::FieldRegistration registration_{*this, list_stages};
};

}  // namespace tenon::nn
