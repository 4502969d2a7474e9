#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::detail {

/// Makes a few examples of each tensor that `varies` names, and runs `f` on them with vmap and with a loop.
/// Says how the two differ: in the results, in the gradients of each example, or in the gradients taken
/// outside vmap. Empty if they agree.
std::string difference_from_loop(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& f,
                                 const std::vector<Tensor>& tensors, const std::vector<bool>& varies,
                                 double tolerance);

}  // namespace tenon::detail
