// Export to ONNX. See docs/deployment.md.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenon/state_dict.h"

namespace tenon::onnx {

struct SaveOptions {
  /// Whether the file accepts any batch size. Otherwise its inputs have exactly the shapes of the examples.
  bool dynamic_batch = false;
  /// The batch dimension of each input, or std::nullopt for an input without one. By default it is dimension
  /// 0 of the first input, and of each other input that has the same size there.
  std::vector<std::optional<int64_t>> batch_dims = {};
  /// The default names are "input" and "output", or "input_0", "input_1" and so on if there are several.
  std::vector<std::string> input_names = {};
  std::vector<std::string> output_names = {};
  /// Names for the tensors that the model uses. The default for a module is its state_dict().
  StateDict state = {};
  /// Puts the weights in a second file, as a model of more than 2 GB always does.
  bool external_data = false;
};

}  // namespace tenon::onnx

namespace tenon::detail {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

void save_onnx(const TensorFunction& function, TensorList examples, const std::string& path,
               onnx::SaveOptions options);

/// Appends a tensor, or the tensors in nested tuples and vectors.
template <class Result>
void append_tensors(std::vector<Tensor>& list, const Result& result) {
  if constexpr (std::is_base_of_v<Tensor, Result>) {
    list.push_back(result);
  } else if constexpr (requires { result.begin(); }) {
    for (const auto& item : result) append_tensors(list, item);
  } else {
    static_assert(
        requires { std::tuple_size<Result>::value; },
        "the model must return a Tensor, or a tuple or vector of them; wrap it in a lambda that does");
    std::apply([&](const auto&... item) { (append_tensors(list, item), ...); }, result);
  }
}

/// Repeats a type for each of a pack of numbers. nvcc cannot expand a plain alias that ignores its number.
template <size_t>
struct OneTensor {
  using Type = const Tensor&;
};

/// Calls `model` with one argument for each input if it takes that, and otherwise with the whole list.
template <class Model, size_t... kInputs>
void save_onnx(Model& model, TensorList examples, const std::string& path, const onnx::SaveOptions& given,
               std::index_sequence<kInputs...> /*positions*/) {
  onnx::SaveOptions options = given;
  if constexpr (requires { options.state = model.state_dict(); }) {
    if (options.state.empty()) options.state = model.state_dict();
  }
  const auto function = [&](const std::vector<Tensor>& inputs) {
    std::vector<Tensor> outputs;
    if constexpr (sizeof...(kInputs) > 0 &&
                  std::is_invocable_v<Model&, typename OneTensor<kInputs>::Type...>) {
      append_tensors(outputs, model(inputs[kInputs]...));
    } else {
      static_assert(std::is_invocable_v<Model&, const std::vector<Tensor>&>,
                    "the model must take one Tensor for each example in braces, or a std::vector<Tensor>");
      append_tensors(outputs, model(inputs));
    }
    return outputs;
  };
  save_onnx(function, examples, path, std::move(options));
}

}  // namespace tenon::detail

namespace tenon::onnx {

/// Writes `model`, a module or any callable of tensors, as an ONNX file. It calls the model a few times
/// without gradients, on copies of the examples. Throws, and leaves an existing file intact, if a file could
/// not do what the model does: for example if the model reads a tensor's value or draws random numbers.
template <class Model, size_t kCount>
void save(Model&& model, const Tensor (&examples)[kCount], const std::string& path,
          const SaveOptions& options = {}) {
  detail::save_onnx(model, TensorList(&examples[0], kCount), path, options,
                    std::make_index_sequence<kCount>());
}

/// The same for a list of examples. The model takes the list, or up to eight separate tensors.
template <class Model, size_t kCount = 1>
void save(Model&& model, const std::vector<Tensor>& examples, const std::string& path,
          const SaveOptions& options = {}) {
  if constexpr (std::is_invocable_v<Model&, const std::vector<Tensor>&>) {
    detail::save_onnx(model, examples, path, options, std::index_sequence<>());
  } else if constexpr (kCount > 8) {
    TENON_FAIL("onnx::save: the model cannot be called with {} tensors", examples.size());
  } else {
    [&]<size_t... kInputs>(std::index_sequence<kInputs...> positions) {
      if constexpr (std::is_invocable_v<Model&, typename detail::OneTensor<kInputs>::Type...>) {
        if (examples.size() == kCount) return detail::save_onnx(model, examples, path, options, positions);
      }
      save<Model&, kCount + 1>(model, examples, path, options);
    }(std::make_index_sequence<kCount>());
  }
}

}  // namespace tenon::onnx
