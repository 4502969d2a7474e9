// The operators behind tenon/fused_layers.h. Where a backward needs the value between two fused layers, that
// is an output too, and a differentiable one: second derivatives flow through it.
#pragma once

#include "ops/pointwise/formula_ids.h"
#include "ops/support/builtins.h"

namespace tenon {

struct ActivationOps {
  const op::Unary& forward;
  const op::Binary& backward;
  FormulaId formula;
  /// Whether the backward reads the activation's input, not its output.
  bool saves_input;
};
const ActivationOps& ops_of(Activation activation);

namespace op {

/// Gives the result and, if `keep_input`, the activation's input.
inline constinit Op<TensorPair(const Tensor&, const Tensor&, const OptionalTensor&, Activation, bool)>
    linear_activation;

inline constinit BinaryWith<const OptionalTensor&, const Window&, int64_t> conv2d_relu;

/// Gives the result, the convolution's output, and its mean and biased variance. The last argument is the
/// side of the max pooling after the ReLU, or 1.
using TensorQuad = std::tuple<Tensor, Tensor, Tensor, Tensor>;
inline constinit Op<TensorQuad(const Tensor&, const Tensor&, const OptionalTensor&, const OptionalTensor&,
                               const OptionalTensor&, const Window&, int64_t, double, bool, int64_t)>
    conv2d_batch_norm;

/// batch_norm_backward for the gradient of the ReLU and the pooling that follow the norm. It also takes the
/// bias.
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                 const OptionalTensor&, const OptionalTensor&, double, int64_t)>
    batch_norm_relu_backward;

/// batch_norm_inference, ReLU and max pooling of that side.
inline constinit BinaryWith<const Tensor&, const OptionalTensor&, const OptionalTensor&, double, int64_t>
    batch_norm_relu_pool;

}  // namespace op
}  // namespace tenon
