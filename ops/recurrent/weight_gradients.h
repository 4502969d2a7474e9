// What the backward kernels of op::recurrent_steps do alike on every device. `out` has the five gradients.
#pragma once

#include "core/src/tensor/raw_tensor.h"
#include "ops/product/ops.h"

namespace tenon {

inline void clear_gradients(const std::vector<Tensor>& out) {
  for (const Tensor& gradient : out) {
    if (gradient.defined()) detail::fill_elements(gradient, 0);
  }
}

/// Sets the gradients of the weight and the bias, with one product over all the steps. `d_own` [T,N,G*H] is
/// the gradient of what the state added to the gates.
inline void find_weight_gradients(std::vector<Tensor>& out, const Tensor& d_own, const Tensor& first_h,
                                  const Tensor& outputs, bool reverse) {
  const int64_t steps = outputs.size(0);
  const Tensor states = d_own.new_empty({steps, first_h.size(0), first_h.size(1)});
  detail::copy_elements(states[reverse ? steps - 1 : 0], first_h);
  if (steps > 1)
    detail::copy_elements(states.narrow(0, reverse ? 0 : 1, steps - 1),
                          outputs.narrow(0, reverse ? 1 : 0, steps - 1));
  out[3] = op::mm(d_own.flatten(0, 1).t(), states.flatten(0, 1));
  if (out[4].defined()) out[4] = d_own.sum({0, 1});
}

}  // namespace tenon
