#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// A module from one tensor to one tensor, passed as a temporary or with std::move.
template <class T>
concept TensorToTensorModule =
    std::derived_from<T, Module> && std::is_invocable_r_v<Tensor, T&, const Tensor&>;

/// Whether a Sequential, on any thread, runs built-in modules that line up as one operator of
/// tenon/fused_layers.h. On by default; results differ only by rounding.
void set_fusion_enabled(bool enabled);
bool fusion_enabled();

/// Applies its modules in order. Their keys are their positions.
class Sequential : public Module {
 public:
  Sequential() = default;

  /// A lone Sequential is moved, not nested; push_back nests it.
  template <TensorToTensorModule... Modules>
    requires(sizeof...(Modules) > 1 || !(std::same_as<Modules, Sequential> || ...))
  Sequential(Modules&&... modules) {
    (push_back(std::forward<Modules>(modules)), ...);
  }

  template <TensorToTensorModule T>
  void push_back(T module) {
    stages_.push_back({std::make_unique<T>(std::move(module)),
                       [](Module& stage, const Tensor& x) -> Tensor { return static_cast<T&>(stage)(x); }});
  }

  Tensor operator()(const Tensor& input) const;

  size_t size() const { return stages_.size(); }

  /// Throws if there is no such position, or its module is not a T.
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
  struct Stage {
    std::unique_ptr<Module> module;
    Tensor (*call)(Module&, const Tensor&);
  };

  Module& module_at(size_t index) const;
  [[noreturn]] void fail_wrong_type(size_t index) const;
  static void list_stages(Module& module, tenon::detail::Fields& fields);

  std::vector<Stage> stages_;
  tenon::detail::FieldRegistration registration_{*this, list_stages};
};

}  // namespace tenon::nn
