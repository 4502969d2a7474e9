#pragma once

#include <optional>
#include <vector>

#include "tenon/grad_mode.h"
#include "tenon/tensor.h"

namespace tenon::autograd {

using tenon::AutoGradMode;
using tenon::GradMode;
/// LibTorch's names.
using Variable = Tensor;
using variable_list = std::vector<Tensor>;

/// Adds the gradient of `tensors` to the grad() of every leaf that they came from, or of `inputs` alone.
/// `grad_tensors` weights each; it may be left out for tensors of one element. With `create_graph` the pass
/// is itself recorded. Saved values are freed unless `retain_graph`, which defaults to `create_graph`.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
              const variable_list& inputs = {});

/// Returns the gradient of `outputs` with respect to each of `inputs`, and leaves the leaves' grad() alone.
/// An input that no output depends on is an error, or with `allow_unused` gives an undefined tensor.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = std::nullopt,
                   bool create_graph = false, bool allow_unused = false);

}  // namespace tenon::autograd
