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
  /// As in the keys of state_dict(); empty for the model itself.
  std::string name = {};
  std::string type = {};
  /// 0 for the model itself.
  int64_t depth = 0;
  /// Each distinct shape that it gave, in order. Empty if it did not run, or does not report.
  std::vector<std::vector<int64_t>> output_shapes = {};
  /// Elements of its parameters and those of its sub-modules. A tied one counts once.
  int64_t parameters = 0;
};

/// What `summary` returns: the rows, and the totals in elements.
struct Summary {
  /// The model, and then its sub-modules in the order of `<<`.
  std::vector<LayerSummary> layers = {};
  int64_t parameters = 0;
  int64_t trainable_parameters = 0;
};

/// Columns of layer, output shape and parameters, then the totals.
std::string to_string(const Summary& summary);
std::ostream& operator<<(std::ostream& out, const Summary& summary);

}  // namespace tenon::nn

namespace tenon::detail {

nn::Summary summarise(const nn::Module& model, const std::function<void()>& forward);

/// That of the model's first floating-point parameter, or else float32.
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

/// Calls `model(inputs...)` in evaluation mode, with kMeta stand-ins for its parameters, its buffers and the
/// tensors among `inputs`; so it computes nothing and takes no memory. The model gets its own tensors back
/// afterwards, also after an error, but no other thread may use it meanwhile.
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

/// The same for one floating-point input of that shape.
template <std::derived_from<Module> Model>
Summary summary(Model& model, IntArrayRef input_shape) {
  return summary(model, empty(input_shape, TensorOptions(detail::input_dtype_of(model)).device(kMeta)));
}

}  // namespace tenon::nn
