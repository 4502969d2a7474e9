// What the pointwise operators of two tensors share.
#pragma once

#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {

/// For an operator that turns integers into real numbers.
inline TensorSpec real_shape(const Tensor& a, const Tensor& b) {
  return pointwise_spec({&a, &b}, real_dtype(result_type(a, b)));
}

/// Declares a pointwise operator of `self` and `other`. A primitive's reference is null.
inline void declare_binary(op::Binary& handle, const char* name,
                           TensorSpec (*shape)(const Tensor&, const Tensor&),
                           Tensor (*reference)(const Tensor&, const Tensor&),
                           const op::Binary::Gradient& gradient,
                           AutocastClass autocast = AutocastClass::Unchanged) {
  handle.declare({.name = name,
                  .arguments = {"self", "other"},
                  .traits = {.pointwise = true, .autocast = autocast},
                  .shape = shape,
                  .reference = reference,
                  .gradient = gradient});
}

}  // namespace tenon
