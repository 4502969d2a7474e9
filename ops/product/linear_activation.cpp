// A linear layer with the activation that follows it. Where the backward pass needs the activation's input,
// that is a differentiable output too, so that second derivatives flow through it.

#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/support/layer_rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

Backward linear_gradient(Recorder& recorder, const Tensor& input, const Tensor& weight,
                         const OptionalTensor& /*bias*/, Activation activation, bool keep_input) {
  const ActivationOps& ops = ops_of(activation);
  TENON_CHECK(
      keep_input || !ops.saves_input,
      "this activation's gradient is computed from the activation's input, so keep_input must be true");
  return [&ops, linear = LinearGradient(recorder, input, weight),
          saved = recorder.save_output(ops.saves_input ? 1 : 0)](BackwardPass& pass) {
    const Tensor grad = through_activation(pass, ops.backward, pass[saved]);
    linear.set(pass, pass.has_grad(1) ? grad + pass.grad(1) : grad);
  };
}

}  // namespace

void declare_linear_activation() {
  op::linear_activation.declare({
      .name = "tenon::linear_activation",
      .arguments = {"input", "weight", "bias", "activation", "keep_input"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape =
          [](const Tensor& input, const Tensor& weight, const OptionalTensor& bias, Activation /*activation*/,
             bool keep_input) {
            check_floating("input", input);
            const TensorSpec spec = linear_shape(input, weight, bias);
            return std::array{spec, keep_input ? spec : TensorSpec{.absent = true}};
          },
      .reference =
          [](const Tensor& input, const Tensor& weight, const OptionalTensor& bias, Activation activation,
             bool keep_input) {
            const Tensor product = op::linear(input, weight, bias);
            return op::TensorPair(ops_of(activation).forward(product), keep_input ? product : Tensor());
          },
      .gradient = linear_gradient,
      .flops = [](const Tensor& input, const Tensor& weight,
                  const auto&...) { return linear_flops(input, weight); },
  });
}

Tensor linear_activation(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         Activation activation) {
  const bool keep_input = ops_of(activation).saves_input && needs_gradient({&input, &weight, &bias});
  return std::get<0>(op::linear_activation(input, weight, bias, activation, keep_input));
}

}  // namespace tenon
