// linear, add and conv2d, each with the activation that follows it.

#include "fused_ops.h"
#include "ops/support/layer_rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

// The gradient of an activation's input, over that of its output if nothing else can see it.
Tensor through_activation(BackwardPass& pass, const op::Binary& backward, const Tensor& saved) {
  if (!pass.owns_grad() || pass.grad().strides() != saved.strides()) {
    const Tensor grad = backward(pass.grad(), saved);
    return &backward == &op::relu_backward ? pass.without_curvature(grad) : grad;
  }
  backward.in_place(pass.grad(), saved);
  return pass.grad();
}

Backward linear_gradient(Recorder& recorder, const Tensor& input, const Tensor& weight,
                         const OptionalTensor& /*bias*/, Activation activation, bool keep_input) {
  const ActivationOps& ops = ops_of(activation);
  TENON_CHECK(keep_input || !ops.saves_input, "this activation's gradient needs keep_input");
  return [&ops, linear = LinearGradient(recorder, input, weight),
          saved = recorder.save_output(ops.saves_input ? 1 : 0)](BackwardPass& pass) {
    const Tensor grad = through_activation(pass, ops.backward, pass[saved]);
    linear.set(pass, pass.has_grad(1) ? grad + pass.grad(1) : grad);
  };
}

}  // namespace

const ActivationOps& ops_of(Activation activation) {
  static constexpr ActivationOps kOps[] = {{op::relu, op::relu_backward, FormulaId::Relu, false},
                                           {op::gelu, op::gelu_backward, FormulaId::Gelu, true},
                                           {op::gelu_tanh, op::gelu_tanh_backward, FormulaId::GeluTanh, true},
                                           {op::silu, op::silu_backward, FormulaId::Silu, true},
                                           {op::sigmoid, op::sigmoid_backward, FormulaId::Sigmoid, false},
                                           {op::tanh, op::tanh_backward, FormulaId::Tanh, false}};
  const auto index = static_cast<size_t>(activation);
  TENON_CHECK(index < std::size(kOps), "{} is not an Activation", index);
  return kOps[index];
}

void declare_fused_activations() {
  op::linear_activation.declare({
      .name = "tenon::linear_activation",
      .arguments = {"input", "weight", "bias", "activation", "keep_input"},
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
  op::add_relu.declare({
      .name = "tenon::add_relu",
      .arguments = {"self", "other"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& a, const Tensor& b) {
            check_floating("self", a);
            check_same_dtype("self", a, "other", b);
            check_sizes("other", b, a.sizes());
            return pointwise_spec({&a, &b}, a.dtype());
          },
      .reference = [](const Tensor& a, const Tensor& b) { return (a + b).relu(); },
      .gradient =
          [](Recorder& recorder, const Tensor& /*a*/, const Tensor& /*b*/) {
            return [output = recorder.save_output()](BackwardPass& pass) {
              const Tensor grad = through_activation(pass, op::relu_backward, pass[output]);
              pass.set(0, grad);
              pass.set(1, grad);
            };
          },
  });
  op::conv2d_relu.declare({
      .name = "tenon::conv2d_relu",
      .arguments = {"input", "weight", "bias", "window", "groups"},
      .shape = conv2d_shape,
      .reference = [](const auto&... arguments) { return op::conv2d(arguments...).relu(); },
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
             const Window& window, int64_t groups) {
            return [convolution = ConvolutionGradient(recorder, input, weight, window, groups),
                    output = recorder.save_output()](BackwardPass& pass) {
              convolution.set(pass, through_activation(pass, op::relu_backward, pass[output]));
            };
          },
      .flops = [](const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
                  const Window& window,
                  int64_t groups) { return conv2d_flops(input, weight, window, groups); },
  });
}

Tensor linear_activation(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         Activation activation) {
  const bool keep_input = ops_of(activation).saves_input && needs_gradient({&input, &weight, &bias});
  return std::get<0>(op::linear_activation(input, weight, bias, activation, keep_input));
}

Tensor add_relu(const Tensor& self, const Tensor& other) { return op::add_relu(self, other); }

Tensor conv2d_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                   IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_images("conv2d_relu", input, [&](const Tensor& images) {
    return op::conv2d_relu(images, weight, bias, window_of(weight, stride, padding, dilation), groups);
  });
}

}  // namespace tenon
