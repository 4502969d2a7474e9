#pragma once

#include <optional>
#include <vector>

#include "tenon/grad_mode.h"
#include "tenon/tensor.h"

namespace tenon::autograd {

using tenon::AutoGradMode;
using tenon::GradMode;
/// Aliases for compatibility with LibTorch.
using Variable = Tensor;
using variable_list = std::vector<Tensor>;

/// Runs a backward pass from `tensors`, and accumulates into the grad() of every leaf that they depend on, or
/// only of `inputs` if they are given. `grad_tensors` holds the incoming gradient of each tensor, in the
/// tensor's shape, and may be omitted for one-element tensors. With `create_graph`, the pass is itself
/// recorded, so that it can be differentiated. Saved tensors are freed unless `retain_graph` is true; it
/// defaults to `create_graph`.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
              const variable_list& inputs = {});

/// Returns the gradient of `outputs` with respect to each of `inputs`, without changing any leaf's grad().
/// An input that no output depends on is an error, unless `allow_unused` is true, in which case its gradient
/// is an undefined tensor.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = std::nullopt,
                   bool create_graph = false, bool allow_unused = false);

}  // namespace tenon::autograd
