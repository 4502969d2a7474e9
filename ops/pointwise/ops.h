#pragma once

#include "formula_ids.h"
#include "ops/support/handles.h"

namespace tenon {
namespace op {

#define TENON_UNARY_HANDLES(name, Formula) \
  inline constinit Unary name;             \
  inline constinit Binary name##_backward;
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_HANDLES)
#undef TENON_UNARY_HANDLES
inline constinit Unary silu, gelu, gelu_tanh, log_sigmoid, hardsigmoid, hardswish, logit, cube;
inline constinit Binary silu_backward, gelu_backward, gelu_tanh_backward, log_sigmoid_backward,
    hardsigmoid_backward, hardswish_backward, logit_backward, cube_backward;
inline constinit UnaryWith<double> leaky_relu, huber, hardshrink, softshrink;
inline constinit BinaryWith<double> leaky_relu_backward, huber_backward, hardshrink_backward,
    softshrink_backward;
inline constinit UnaryWith<double, double> softplus, clamp, hardtanh, threshold;
inline constinit BinaryWith<double, double> softplus_backward, clamp_backward, hardtanh_backward,
    threshold_backward;
inline constinit UnaryWith<double, double, double> elu, nan_to_num;
inline constinit BinaryWith<double, double, double> elu_backward, nan_to_num_backward;

#define TENON_BINARY_HANDLE(name, Formula) inline constinit Binary name;
TENON_FOR_EACH_COMPARISON(TENON_BINARY_HANDLE)
TENON_FOR_EACH_EXACT_OP(TENON_BINARY_HANDLE)
#undef TENON_BINARY_HANDLE
inline constinit BinaryWith<const Scalar&> add, sub;
inline constinit Binary mul, div, trunc_divide, pow, atan2, maximum, minimum, add_relu, prelu, hypot, xlogy,
    logaddexp;
/// The terms of binary cross entropy, from logits and targets.
inline constinit Binary logistic_loss;
inline constinit UnaryWith<const OptionalTensor&, const OptionalTensor&> clamp_between;
inline constinit BinaryWith<const Tensor&> where, lerp;
inline constinit BinaryWith<const Tensor&, double> addcmul, addcdiv;
inline constinit BinaryWith<const Scalar&> masked_fill;

}  // namespace op

struct ActivationOps {
  const op::Unary& forward;
  const op::Binary& backward;
  FormulaId formula;
  /// Whether the backward reads the activation's input, not its output.
  bool saves_input;
};
/// The weight of `prelu`, in a shape that broadcasts to its input.
Tensor slopes_for(const Tensor& self, const Tensor& weight);

const ActivationOps& ops_of(Activation activation);

/// The gradient of an activation's input. It overwrites that of the output if nothing else can see it.
Tensor through_activation(BackwardPass& pass, const op::Binary& backward, const Tensor& saved);

void declare_unary();
void declare_activations();
void declare_integer_arithmetic();
void declare_combinations();
void declare_clamp();
void declare_arithmetic();
void declare_selection();
namespace cpu {
void add_pointwise_kernels();
}  // namespace cpu

inline void register_pointwise() {
  declare_unary();
  declare_activations();
  declare_integer_arithmetic();
  declare_combinations();
  declare_clamp();
  declare_arithmetic();
  declare_selection();
  cpu::add_pointwise_kernels();
}

}  // namespace tenon
