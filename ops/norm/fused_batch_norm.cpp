// conv2d, batch_norm, and perhaps relu and max_pool2d, as one.

#include "autograd/src/call/autocasting.h"
#include "autograd/src/replay/call_graph.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/convolution/ops.h"
#include "ops/pointwise/ops.h"
#include "ops/pooling/ops.h"
#include "ops/support/layer_rules.h"
#include "per_channel.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

// Something of the convolution's shape, dtype and device to check the norm's arguments against.
Tensor stand_in_for(const TensorSpec& spec, const Tensor& weight) {
  return detail::alias(detail::allocate({1}, spec.dtype, weight.device()), spec.sizes, {0, 0, 0, 0}, 0);
}

Window pooling(int64_t pool) { return Window::for_pooling(pool, {}, 0, 1, false); }
DimVector pooled_sizes(IntArrayRef sizes, int64_t pool) {
  return pool == 1 ? DimVector(sizes) : pooling(pool).output_sizes(sizes);
}
Tensor pooled(const Tensor& images, int64_t pool) { return pool == 1 ? images : max_pool2d(images, pool); }

std::array<TensorSpec, 4> forward_shape(const Tensor& input, const Tensor& weight, const Optional& bias,
                                        const Optional& norm_weight, const Optional& norm_bias,
                                        const Window& window, int64_t groups, double /*eps*/, bool relu,
                                        int64_t pool) {
  const TensorSpec images = conv2d_shape(input, weight, bias, window, groups);
  const Tensor convolved = stand_in_for(images, weight);
  check_per_channel(convolved, {{"norm_weight", norm_weight}, {"norm_bias", norm_bias}});
  TENON_CHECK(relu || pool == 1,
              "pooling is only supported after the ReLU, so pool must be 1 when relu is false, got {}", pool);
  return {spec_in_format(pooled_sizes(images.sizes, pool), images.dtype, format_of(input, weight)), images,
          channel_spec(convolved), channel_spec(convolved)};
}

op::TensorQuad forward_reference(const Tensor& input, const Tensor& weight, const Optional& bias,
                                 const Optional& norm_weight, const Optional& norm_bias, const Window& window,
                                 int64_t groups, double eps, bool relu, int64_t pool) {
  const Tensor convolved = op::conv2d(input, weight, bias, window, groups);
  const auto [y, mean, variance] = op::batch_norm_training(convolved, norm_weight, norm_bias, eps);
  return {relu ? pooled(y.relu(), pool) : y, convolved, mean, variance};
}

Backward gradient(Recorder& recorder, const Tensor& input, const Tensor& weight, const Optional& /*bias*/,
                  const Optional& norm_weight, const Optional& norm_bias, const Window& window,
                  int64_t groups, double eps, bool relu, int64_t pool) {
  recorder.mark_non_differentiable(2);
  recorder.mark_non_differentiable(3);
  return [convolution = ConvolutionGradient(recorder, input, weight, window, groups),
          convolved = recorder.save_output(1), mean = recorder.save_output(2),
          variance = recorder.save_output(3), gain = recorder.save(norm_weight),
          shift = relu ? recorder.save(norm_bias) : Saved(), eps, relu, pool](BackwardPass& pass) {
    auto [grad, gain_grad, shift_grad] =
        relu ? op::batch_norm_relu_backward(pass.grad(), pass[convolved], pass[mean], pass[variance],
                                            pass[gain], pass[shift], eps, pool)
             : op::batch_norm_backward(pass.grad(), pass[convolved], pass[mean], pass[variance], pass[gain],
                                       eps);
    convolution.set(pass, pass.has_grad(1) ? grad + pass.grad(1) : grad);
    pass.set(3, std::move(gain_grad));
    pass.set(4, std::move(shift_grad));
  };
}

TensorSpec relu_pool_shape(const Tensor& input, const Tensor& mean, const Tensor& variance,
                           const Optional& weight, const Optional& bias, double /*eps*/, int64_t pool) {
  check_per_channel(input, {{"mean", mean}, {"variance", variance}, {"weight", weight}, {"bias", bias}});
  return spec_in_format(pooling(pool).output_sizes(input.sizes()), input.dtype(),
                        input.suggest_memory_format());
}

Tensor relu_pool_reference(const Tensor& input, const Tensor& mean, const Tensor& variance,
                           const Optional& weight, const Optional& bias, double eps, int64_t pool) {
  return pooled(op::batch_norm_inference(input, mean, variance, weight, bias, eps).relu(), pool);
}

std::array<TensorSpec, 3> relu_backward_shape(const Tensor& grad, const Tensor& input, const Tensor& mean,
                                              const Tensor& variance, const Optional& weight,
                                              const Optional& bias, double /*eps*/, int64_t pool) {
  check_per_channel(input, {{"mean", mean}, {"variance", variance}, {"weight", weight}, {"bias", bias}});
  check_same_dtype("grad", grad, "input", input);
  check_sizes("grad", grad, pooled_sizes(input.sizes(), pool));
  return {normalised_spec(input), channel_spec(input), channel_spec(input)};
}

// Finding the ReLU's input again spares keeping its output.
op::TensorTriple relu_backward_reference(const Tensor& grad, const Tensor& input, const Tensor& mean,
                                         const Tensor& variance, const Optional& weight, const Optional& bias,
                                         double eps, int64_t pool) {
  const auto constant = [](const Tensor& tensor) { return tensor.defined() ? tensor.detach() : tensor; };
  const Tensor normalised =
      std::get<0>(op::batch_norm_training(input.detach(), constant(weight), constant(bias), eps));
  const Tensor spread =
      pool == 1 ? grad
                : op::max_pool2d_backward(grad, std::get<1>(op::max_pool2d(normalised, pooling(pool))),
                                          input.sizes(), pooling(pool));
  return op::batch_norm_backward(op::relu_backward(spread, normalised), input, mean, variance, weight, eps);
}

Tensor fused(const char* name, bool relu, int64_t pool, const Tensor& images, const Tensor& filters,
             const Optional& offsets, const Optional& running_mean, const Optional& running_var,
             const BatchNormFuncOptions& norm, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
             int64_t groups) try {
  // Autocast lowers the convolution, and the norm keeps its float32.
  const detail::AutocastAs cast(AutocastClass::Lower);
  const Tensor input = cast(images);
  const Tensor weight = cast(filters);
  const Optional bias = cast(offsets);
  TENON_CHECK(input.dim() == 4, "the input must be [N,C,H,W], got shape {}", input.sizes());
  const Window window = window_of(weight, stride, padding, dilation);
  check_batch_norm(stand_in_for(conv2d_shape(input, weight, bias, window, groups), weight), running_mean,
                   running_var, norm);
  if (norm.training) {
    const auto [y, convolved, mean, variance] = op::conv2d_batch_norm(
        input, weight, bias, norm.weight, norm.bias, window, groups, norm.eps, relu, pool);
    move_running_statistics(running_mean, running_var, convolved, mean, variance, norm.momentum);
    return y;
  }
  if (pool != 1) {
    return op::batch_norm_relu_pool(op::conv2d(input, weight, bias, window, groups), running_mean,
                                    running_var, norm.weight, norm.bias, norm.eps, pool);
  }
  // Folding costs a pass over the weights, and would round 16-bit ones. A trace must not depend on the batch
  // size.
  const DimVector output = window.output_sizes(input.sizes());
  if (needs_gradient({&input, &weight, &bias, &norm.weight, &norm.bias}) || weight.element_size() < 4 ||
      detail::is_tracing() || weight.numel() / weight.size(0) > output[0] * output[2] * output[3]) {
    const Tensor y = op::batch_norm_inference(op::conv2d(input, weight, bias, window, groups), running_mean,
                                              running_var, norm.weight, norm.bias, norm.eps);
    return relu ? y.relu_() : y;
  }
  const Tensor inverse_deviation = (running_var + norm.eps).rsqrt_();
  const Tensor scale = norm.weight.defined() ? inverse_deviation * norm.weight : inverse_deviation;
  const Tensor shift = (bias.defined() ? bias - running_mean : -running_mean).mul_(scale);
  if (norm.bias.defined()) shift.add_(norm.bias);
  // A clone keeps the weight's strides, which decide the output's layout even where there is one channel.
  return (relu ? op::conv2d_relu : op::conv2d)(input, weight.clone().mul_(scale.view({-1, 1, 1, 1})), shift,
                                               window, groups);
} catch (...) {
  detail::rethrow_in(name);
}

}  // namespace

void declare_fused_batch_norm() {
  op::conv2d_batch_norm.declare({
      .name = "tenon::conv2d_batch_norm",
      .arguments = {"input", "weight", "bias", "norm_weight", "norm_bias", "window", "groups", "eps", "relu",
                    "pool"},
      .shape = forward_shape,
      .reference = forward_reference,
      .gradient = gradient,
      .flops = [](const Tensor& input, const Tensor& weight, const Optional& bias,
                  const Optional& /*norm_weight*/, const Optional& /*norm_bias*/, const Window& window,
                  int64_t groups,
                  const auto&...) { return conv2d_flops(input, weight, bias, window, groups); },
  });
  declare_through_reference(op::batch_norm_relu_pool, "tenon::batch_norm_relu_pool",
                            {"input", "mean", "variance", "weight", "bias", "eps", "pool"}, relu_pool_shape,
                            relu_pool_reference);
  declare_through_reference(op::batch_norm_relu_backward, "tenon::batch_norm_relu_backward",
                            {"grad", "input", "mean", "variance", "weight", "bias", "eps", "pool"},
                            relu_backward_shape, relu_backward_reference);
}

Tensor conv2d_batch_norm(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const OptionalTensor& running_mean, const OptionalTensor& running_var,
                         const BatchNormFuncOptions& norm, IntArrayRef stride, IntArrayRef padding,
                         IntArrayRef dilation, int64_t groups) {
  return fused("conv2d_batch_norm", false, 1, input, weight, bias, running_mean, running_var, norm, stride,
               padding, dilation, groups);
}

Tensor conv2d_batch_norm_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                              const OptionalTensor& running_mean, const OptionalTensor& running_var,
                              const BatchNormFuncOptions& norm, IntArrayRef stride, IntArrayRef padding,
                              IntArrayRef dilation, int64_t groups) {
  return fused("conv2d_batch_norm_relu", true, 1, input, weight, bias, running_mean, running_var, norm,
               stride, padding, dilation, groups);
}

Tensor conv2d_batch_norm_relu_pool(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                   const OptionalTensor& running_mean, const OptionalTensor& running_var,
                                   const BatchNormFuncOptions& norm, IntArrayRef stride, IntArrayRef padding,
                                   IntArrayRef dilation, int64_t groups, int64_t pool_size) {
  return fused("conv2d_batch_norm_relu_pool", true, pool_size, input, weight, bias, running_mean, running_var,
               norm, stride, padding, dilation, groups);
}

}  // namespace tenon
