// The optimizers' operators. Each updates a list of parameters of one dtype on one device.
#pragma once

#include "ops/support/handles.h"
#include "tenon/step_options.h"

namespace tenon {

/// The references. An empty list of momenta, of maxima or of RMSprop's means stands for state that the
/// options do not call for.
void sgd_reference(TensorList params, TensorList grads, TensorList momenta, const SgdStep& step);
void adam_reference(TensorList params, TensorList grads, TensorList means, TensorList squares,
                    TensorList maxima, const AdamStep& step);
void rmsprop_reference(TensorList params, TensorList grads, TensorList squares, TensorList momenta,
                       TensorList means, const RmspropStep& step);
void adagrad_reference(TensorList params, TensorList grads, TensorList sums, const AdagradStep& step);
void adadelta_reference(TensorList params, TensorList grads, TensorList squares, TensorList deltas,
                        const AdadeltaStep& step);
/// Moves each average toward its source by `weight` of the way.
void average_reference(TensorList averages, TensorList sources, double weight);

/// Applies a rule of step_rules.inc to parameters that do not overlap.
template <class T>
using StepKernelOf = void (*)(Device device, const AnyStep& step, ArrayRef<StepRowsOf<T>> rows);
using StepKernel = StepKernelOf<float>;

/// Gives every step a kernel on that type of device, for float or double. A parameter that does not lie in
/// memory as its gradient and state do still takes the reference.
template <class T = float>
void add_step_kernels(DeviceType type, std::type_identity_t<StepKernelOf<T>> kernel);

namespace op {

inline constinit Op<decltype(sgd_reference)> sgd_step;
inline constinit Op<decltype(adam_reference)> adam_step;
inline constinit Op<decltype(rmsprop_reference)> rmsprop_step;
inline constinit Op<decltype(adagrad_reference)> adagrad_step;
inline constinit Op<decltype(adadelta_reference)> adadelta_step;
inline constinit Op<decltype(average_reference)> average_step;
/// Takes a float32 copy and its 16-bit parameter. Where the copy no longer rounds to the parameter, which
/// someone has then written to, it is set to the parameter.
inline constinit Op<void(const Tensor&, const Tensor&)> follow_parameter;

}  // namespace op

void declare_optimizer_steps();
namespace cpu {
void add_optimizer_kernels();
}  // namespace cpu

inline void register_optimizer() {
  declare_optimizer_steps();
  cpu::add_optimizer_kernels();
}

}  // namespace tenon
