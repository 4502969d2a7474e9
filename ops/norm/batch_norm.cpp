// Batch and instance normalisation. The operators write no buffer; the public functions move the running
// statistics.

#include "ops/reduction/sum_of_squares.h"
#include "ops/support/layer_rules.h"
#include "per_channel.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

TensorSpec inference_shape(const Tensor& input, const Tensor& mean, const Tensor& variance,
                           const Optional& weight, const Optional& bias, double /*eps*/) {
  check_per_channel(input, {{"mean", mean}, {"variance", variance}, {"weight", weight}, {"bias", bias}});
  return normalised_spec(input);
}

Tensor inference_reference(const Tensor& input, const Tensor& mean, const Tensor& variance,
                           const Optional& weight, const Optional& bias, double eps) {
  Tensor scale = (widen(variance) + eps).rsqrt();
  if (weight.defined()) scale = scale * weight;
  const Tensor y = (widen(input) - along_channels(mean, input)) * along_channels(scale, input);
  return (bias.defined() ? y + along_channels(bias, input) : y).to(input.dtype());
}

Backward inference_gradient(Recorder& recorder, const Tensor& input, const Tensor& mean,
                            const Tensor& variance, const Optional& weight, const Optional& /*bias*/,
                            double eps) {
  return [input = recorder.save(recorder.needs(2) || recorder.needs(3) ? input : Tensor()),
          mean = recorder.save(mean), variance = recorder.save(variance), weight = recorder.save(weight),
          eps](BackwardPass& pass) {
    const Tensor& grad = pass.grad();
    if (pass.needs(0))
      pass.set(0,
               op::batch_norm_inference(grad, zeros_like(pass[mean]), pass[variance], pass[weight], {}, eps));
    if (!pass.needs(1) && !pass.needs(2) && !pass.needs(3) && !pass.needs(4)) return;
    const DimVector dims = all_but_channels(grad);
    const Tensor inverse_deviation = (widen(pass[variance]) + eps).rsqrt();
    const Tensor scale = pass[weight].defined() ? inverse_deviation * pass[weight] : inverse_deviation;
    const Tensor sums = grad.sum(dims, false, detail::widened(grad.dtype()));
    if (pass.needs(1)) pass.set(1, -sums * scale);
    if (pass.needs(4)) pass.set(4, sums);
    if (!pass[input].defined()) return;
    const Tensor products = ((pass[input] - along_channels(widen(pass[mean]), grad)) * grad).sum(dims);
    if (pass.needs(2)) pass.set(2, products * scale * inverse_deviation.square() / -2);
    if (pass.needs(3)) pass.set(3, products * inverse_deviation);
  };
}

op::TensorTriple training_reference(const Tensor& input, const Optional& weight, const Optional& bias,
                                    double eps) {
  const DimVector dims = all_but_channels(input);
  Tensor y = std::get<0>(normalised_by_rms(centred(input, dims), dims, eps));
  if (weight.defined()) y = y * along_channels(weight, input);
  if (bias.defined()) y = y + along_channels(bias, input);
  return {y.to(input.dtype()), widen(input).mean(dims), widen(input).var(dims, false)};
}

std::array<TensorSpec, 3> backward_shape(const Tensor& grad, const Tensor& input, const Tensor& mean,
                                         const Tensor& variance, const Optional& weight, double /*eps*/) {
  check_per_channel(input, {{"mean", mean}, {"variance", variance}, {"weight", weight}});
  check_same_dtype("grad", grad, "input", input);
  check_sizes("grad", grad, input.sizes());
  return {normalised_spec(input), channel_spec(input), channel_spec(input)};
}

// The statistics are computed again from the input, since second derivatives flow through them.
op::TensorTriple backward_reference(const Tensor& grad, const Tensor& input, const Tensor& /*mean*/,
                                    const Tensor& /*variance*/, const Optional& weight, double eps) {
  const DimVector dims = all_but_channels(input);
  const auto [normalised, inverse_deviation] = normalised_by_rms(centred(input, dims), dims, eps);
  const Tensor dy = widen(grad);
  const Tensor projected = dy * normalised;
  Tensor dx = (dy - dy.mean(dims, true) - normalised * projected.mean(dims, true)) * inverse_deviation;
  if (weight.defined()) dx = dx * along_channels(weight, input);
  return {dx.to(input.dtype()), projected.sum(dims), dy.sum(dims)};
}

void check_arguments(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias) {
  check_per_channel(
      input,
      {{"running_mean", running_mean}, {"running_var", running_var}, {"weight", weight}, {"bias", bias}});
  check_same_dtype("weight", weight, "bias", bias);
  TENON_CHECK(running_mean.defined() == running_var.defined(),
              "give both running_mean and running_var, or neither of them");
  TENON_CHECK(!GradMode::is_enabled() || (!running_mean.requires_grad() && !running_var.requires_grad()),
              "no gradient is computed for the running statistics, so they must not require grad");
}

void move_toward(const Tensor& running, const Tensor& target, double momentum, double correction) {
  if (!running.defined()) return;
  // An average stops once its step is below half of its last bit. With these momenta that is 5% from its
  // target.
  const double least = running.dtype() == kBFloat16  ? 10 * 0x1p-7
                       : running.dtype() == kFloat16 ? 10 * 0x1p-10
                                                     : 0;
  TENON_CHECK(momentum <= 0 || momentum >= least,
              "running statistics in {} would stop changing with a momentum of {}, because small updates are "
              "rounded away; keep them in float32",
              running.dtype(), momentum);
  const NoGradGuard no_grad;
  const Tensor moved = widen(running).mul_(1 - momentum).add_(target, momentum * correction);
  if (moved.dtype() != running.dtype()) running.copy_(moved);
}

}  // namespace

void declare_batch_norm() {
  op::batch_norm_inference.declare({
      .name = "tenon::batch_norm_inference",
      .arguments = {"input", "mean", "variance", "weight", "bias", "eps"},
      .shape = inference_shape,
      .reference = inference_reference,
      .gradient = inference_gradient,
  });

  // Gives the output, and the batch's mean and biased variance.
  op::batch_norm_training.declare({
      .name = "tenon::batch_norm_training",
      .arguments = {"input", "weight", "bias", "eps"},
      .shape =
          [](const Tensor& input, const Optional& weight, const Optional& bias, double /*eps*/) {
            check_per_channel(input, {{"weight", weight}, {"bias", bias}});
            return std::array{normalised_spec(input), channel_spec(input), channel_spec(input)};
          },
      .reference = training_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Optional& weight, const Optional& /*bias*/,
             double eps) { return norm_gradient(recorder, op::batch_norm_backward, input, weight, eps); },
  });

  // Gives the gradients of the input, the weight and the bias. `mean` and `variance` are the input's own.
  declare_through_reference(op::batch_norm_backward, "tenon::batch_norm_backward",
                            {"grad", "input", "mean", "variance", "weight", "eps"}, backward_shape,
                            backward_reference);
}

void check_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                      const BatchNormFuncOptions& options) {
  check_arguments(input, running_mean, running_var, options.weight, options.bias);
  check_same_dtype("weight", options.weight, "running_mean", running_mean);
  check_same_dtype("bias", options.bias, "running_mean", running_mean);
  check_same_dtype("running_mean", running_mean, "running_var", running_var);
  TENON_CHECK(options.training ? options.eps > 0 : options.eps >= 0, "eps must be positive, got {}",
              options.eps);
  TENON_CHECK(options.training || running_mean.defined(),
              "running_mean and running_var must be defined when training is false");
  TENON_CHECK(!options.training || input.size(0) != 1 || detail::checked_numel(input.sizes().slice(2)) != 1,
              "training needs more than one value for each channel, got an input of shape {}", input.sizes());
}

void move_running_statistics(const Tensor& running_mean, const Tensor& running_var, const Tensor& input,
                             const Tensor& mean, const Tensor& variance, double momentum) {
  if (input.numel() == 0) return;
  const double count = static_cast<double>(input.numel()) / static_cast<double>(input.size(1));
  move_toward(running_mean, mean, momentum, 1);
  move_toward(running_var, variance, momentum, count / (count - 1));
}

Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean, const OptionalTensor& running_var,
                  const BatchNormFuncOptions& options) try {
  check_batch_norm(input, running_mean, running_var, options);
  if (!options.training) {
    return op::batch_norm_inference(input, running_mean, running_var, options.weight, options.bias,
                                    options.eps);
  }
  const auto [y, mean, variance] = op::batch_norm_training(input, options.weight, options.bias, options.eps);
  move_running_statistics(running_mean, running_var, input, mean, variance, options.momentum);
  return y;
} catch (...) {
  detail::rethrow_in("batch_norm");
}

Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options) try {
  const auto& [running_mean, running_var, weight, bias, use_input_stats, momentum, eps] = options;
  // Unlike batch norm's, these statistics may have any floating-point dtype.
  const auto as_used = [&](const Tensor& t) {
    return t.defined() && t.is_floating_point() ? t.to(detail::widened(input.dtype())) : t;
  };
  check_arguments(input, as_used(running_mean), as_used(running_var), weight, bias);
  if (!use_input_stats) {
    TENON_CHECK(running_mean.defined(),
                "running_mean and running_var must be defined when use_input_stats is false");
    return op::batch_norm_inference(input, as_used(running_mean), as_used(running_var), weight, bias, eps)
        .contiguous();
  }
  const IntArrayRef planes = input.sizes().slice(0, 2);
  const int64_t count = detail::checked_numel(input.sizes().slice(2));
  TENON_CHECK(count != 1, "needs more than one value in each channel of a sample, got an input of shape {}",
              input.sizes());
  // Each channel of each sample becomes a channel of a batch of one.
  const auto for_each_sample = [&](const Tensor& t) { return t.defined() ? t.expand(planes).flatten() : t; };
  const auto [y, mean, variance] = op::batch_norm_training(
      input.reshape({1, planes[0] * planes[1], count}), for_each_sample(weight), for_each_sample(bias), eps);
  if (running_mean.defined() && input.numel() > 0) {
    move_toward(running_mean, mean.view(planes).mean(0), momentum, 1);
    move_toward(running_var, variance.view(planes).mean(0), momentum,
                static_cast<double>(count) / static_cast<double>(count - 1));
  }
  return y.view(input.sizes());
} catch (...) {
  detail::rethrow_in("instance_norm");
}

}  // namespace tenon
