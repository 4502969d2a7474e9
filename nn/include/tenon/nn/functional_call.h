// Calling a module with other tensors in place of its parameters and buffers.
#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// For a scope, the parameters and buffers of `model` that `tensors` names are those very tensors, so
/// gradients flow to them. The others stay, and tied ones stay tied. A tensor must have the shape of the one
/// that it replaces, but may differ in dtype and device. If a name or a shape is wrong, the constructor
/// throws and changes nothing.
///
/// During the guard's life, the model must stay where it is, and no other thread may use it.
class SubstituteParameters {
 public:
  [[nodiscard]] SubstituteParameters(const Module& model, const StateDict& tensors);
  SubstituteParameters(const SubstituteParameters&) = delete;
  SubstituteParameters& operator=(const SubstituteParameters&) = delete;
  ~SubstituteParameters();

 private:
  const Module& model_;
  StateDict originals_;
  /// The members that TENON_FIELDS omits because they are tied to a listed one, each with its original.
  std::vector<std::pair<Tensor*, Tensor>> unlisted_originals_;
};

}  // namespace tenon::nn

namespace tenon::func {

/// Returns `model(args...)`, computed with `tensors` in place of the parameters and buffers of those names;
/// see nn::SubstituteParameters.
template <std::derived_from<nn::Module> Model, class... Args>
auto functional_call(Model& model, const StateDict& tensors, Args&&... args) {
  const nn::SubstituteParameters guard(model, tensors);
  return model(std::forward<Args>(args)...);
}

}  // namespace tenon::func
