// A table of a model's layers, from a forward pass on kMeta.
#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

#include "tenon/factories.h"
#include "tenon/nn/module.h"

namespace tenon::nn {

/// One row of the table: a module at any depth.
struct LayerSummary {
  /// The module's name, as in the keys of state_dict(). It is empty for the model itself.
  std::string name = {};
  std::string type = {};
  /// The nesting depth, which is 0 for the model itself.
  int64_t depth = 0;
  /// The distinct shapes of the module's outputs, in order. The list is empty if the module did not run, or
  /// calls neither nn::hooked nor Module::reported.
  std::vector<std::vector<int64_t>> output_shapes = {};
  /// The number of parameter elements in the module and its sub-modules. A tied parameter counts once.
  int64_t parameters = 0;
};

/// The result of `summary`: one row for each module, and the total numbers of parameter elements.
struct Summary {
  /// The model, followed by its sub-modules in the order in which `<<` prints them.
  std::vector<LayerSummary> layers = {};
  int64_t parameters = 0;
  int64_t trainable_parameters = 0;
};

/// Formats a table with columns for the layer, the output shape and the parameter count,
/// followed by the totals.
std::string to_string(const Summary& summary);
std::ostream& operator<<(std::ostream& out, const Summary& summary);

}  // namespace tenon::nn

namespace tenon::detail {

nn::Summary summarise(const nn::Module& model, const std::function<void()>& forward);

/// Returns the dtype of the model's first floating-point parameter, or float32 if it has none.
Dtype input_dtype_of(const nn::Module& model);

template <class T>
decltype(auto) without_values(const T& argument) {
  if constexpr (std::derived_from<T, Tensor>) {
    return argument.defined() ? argument.to(kMeta) : Tensor();
  } else {
    return argument;
  }
}

}  // namespace tenon::detail

namespace tenon::nn {

/// Lists a model's layers with their output shapes and parameter counts. It calls `model(inputs...)` in
/// evaluation mode, with the parameters, the buffers and the tensor inputs replaced by tensors on kMeta, so
/// the call computes nothing and takes no memory. The model's own tensors are restored afterwards, even after
/// an error. No other thread may use the model during the call.
template <std::derived_from<Module> Model, class... Inputs>
  requires std::invocable<Model&, const Inputs&...>
Summary summary(Model& model, const Inputs&... inputs) {
  return detail::summarise(model, [&] {
    if constexpr (std::is_invocable_r_v<Tensor, Model&, const Inputs&...>) {
      model.reported(model(detail::without_values(inputs)...));
    } else {
      model(detail::without_values(inputs)...);
    }
  });
}

/// Summarises a model that takes one floating-point input of shape `input_shape`.
template <std::derived_from<Module> Model>
Summary summary(Model& model, IntArrayRef input_shape) {
  return summary(model, empty(input_shape, TensorOptions(detail::input_dtype_of(model)).device(kMeta)));
}

}  // namespace tenon::nn
