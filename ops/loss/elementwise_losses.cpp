// The losses that have one term for each element. 16-bit floats are rounded once, after the reduction.

#include "autograd/src/call/autocasting.h"
#include "composed_loss.h"
#include "loss_reduction.h"
#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/reduction/ops.h"
#include "ops/support/rules.h"
#include "ops/transforms/batching.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace {

constinit op::Binary binary_cross_entropy_terms;

Dtype floating_dtype(const Tensor& input, const Tensor& target) {
  const Dtype dtype = promote_types(input.dtype(), target.dtype());
  TENON_CHECK(is_floating_point(dtype), "needs floating-point tensors, got {} and {}", input.dtype(),
              target.dtype());
  return dtype;
}

void check_subtractable(const Tensor& input, const Tensor& target) {
  TENON_CHECK(input.dtype() != kBool && target.dtype() != kBool,
              "this loss is not defined for bools, got an input of {} and a target of {}", input.dtype(),
              target.dtype());
}

Tensor errors_in(Dtype dtype, const Tensor& input, const Tensor& target) {
  check_pairs_up(input, target);
  const Dtype wide = is_floating_point(dtype) ? detail::widened(dtype) : dtype;
  return input.to(wide) - target.to(wide);
}

// `dtype` is that of the unweighted loss.
Tensor reduce_weighted(const Tensor& terms, const Tensor& weight, Dtype dtype, Reduction reduction,
                       bool divides_by_weights) {
  const Tensor weights = weight.defined() ? widen(weight).expand_as(terms) : weight;
  const Tensor loss = reduce_terms(weight.defined() ? terms * weights : terms, reduction,
                                   divides_by_weights ? weights : Tensor());
  const Dtype result = weight.defined() ? promote_types(dtype, weight.dtype()) : dtype;
  return is_floating_point(result) ? loss.to(result) : loss;
}

void check_constant_factors(const char* name, const Tensor& factors, const Tensor& input) {
  if (!factors.defined()) return;
  TENON_CHECK(detail::broadcasts_to(factors.sizes(), input.sizes()),
              "'{}' of shape {} does not broadcast to the input's shape {}", name, factors.sizes(),
              input.sizes());
  TENON_CHECK(!GradMode::is_enabled() || !factors.requires_grad(),
              "no gradient is computed for '{}', so detach that tensor first", name);
}

void check_probabilities(const char* name, const Tensor& values) {
  const Tensor all = detail::all_examples(values);
  if (all.numel() == 0 || !has_values(all)) return;
  const auto least = all.min().item<double>();
  const auto most = all.max().item<double>();
  TENON_CHECK(least >= 0 && most <= 1,
              "'{}' must hold probabilities from 0 to 1, but one of its values is {}", name,
              least >= 0 ? most : least);
}

}  // namespace

void declare_elementwise_losses() {
  binary_cross_entropy_terms.declare({
      .name = "tenon::binary_cross_entropy_terms",
      .arguments = {"input", "target"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& input, const Tensor& target) {
            check_floating("input", input);
            check_same_dtype("input", input, "target", target);
            check_sizes("target", target, input.sizes());
            return TensorSpec::like(input);
          },
      .reference =
          [](const Tensor& input, const Tensor& target) {
            const Tensor x = widen(input);
            const Tensor t = widen(target);
            return ((t - 1) * (-x).log1p().clamp_min(-100) - t * x.log().clamp_min(-100)).to(input.dtype());
          },
      // The derivative of the clamped logarithms would be 0 where the input is most wrong.
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& target) {
            return [input = recorder.save(input), target = recorder.save_for(0, target)](BackwardPass& pass) {
              const Tensor x = widen(pass[input]);
              // PyTorch's floor is a float32, also beside float64.
              if (pass.needs(0)) {
                pass.set(0, pass.grad() * (x - pass[target]) / (x * (1 - x)).clamp_min(1e-12F));
              }
              if (pass.needs(1)) pass.set(1, pass.grad() * ((-x).log1p() - x.log()));
            };
          },
  });
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseLossOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return mse_loss(cast(input), cast(target), options);
  return named("mse_loss", [&] {
    const Dtype dtype = options.weight.defined() ? promote_types(input.dtype(), target.dtype())
                                                 : floating_dtype(input, target);
    check_sizes("weight", options.weight, input.sizes());
    if (options.weight.defined()) check_subtractable(input, target);
    const Tensor errors = errors_in(dtype, input, target);
    if (options.reduction == Reduction::Mean && !options.weight.defined() && errors.dtype() == kFloat32)
      return op::sum_of_squares(errors, {}, false, static_cast<double>(errors.numel()), false).to(dtype);
    return reduce_weighted(errors.square(), options.weight, dtype, options.reduction, true);
  });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return l1_loss(cast(input), cast(target), options);
  return named("l1_loss", [&] {
    const Dtype dtype = promote_types(input.dtype(), target.dtype());
    check_sizes("weight", options.weight, input.sizes());
    check_subtractable(input, target);
    return reduce_weighted(errors_in(dtype, input, target).abs(), options.weight, dtype, options.reduction,
                           true);
  });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return smooth_l1_loss(cast(input), cast(target), options);
  return named("smooth_l1_loss", [&] {
    TENON_CHECK(options.beta >= 0, "beta must not be negative, got {}", options.beta);
    if (options.beta == 0) return l1_loss(input, target, {.reduction = options.reduction});
    const Dtype dtype = floating_dtype(input, target);
    const Tensor terms = op::huber(errors_in(dtype, input, target), options.beta);
    return (reduce_terms(terms, options.reduction) / options.beta).to(dtype);
  });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return huber_loss(cast(input), cast(target), options);
  return named("huber_loss", [&] {
    TENON_CHECK(options.delta > 0, "delta must be positive, got {}", options.delta);
    check_floating("input", input);
    check_sizes("weight", options.weight, input.sizes());
    const Tensor terms = op::huber(errors_in(floating_dtype(input, target), input, target), options.delta);
    return reduce_weighted(terms, options.weight, input.dtype(), options.reduction, false);
  });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  return named("binary_cross_entropy", [&] {
    TENON_CHECK(autocast_dtype() == kFloat32,
                "this loss is not allowed under autocast, because its gradient can overflow 16 bits; use "
                "binary_cross_entropy_with_logits");
    check_same_dtype("input", input, "target", target);
    check_constant_factors("weight", options.weight, input);
    check_floating("input", input);
    check_sizes("target", target, input.sizes());
    check_probabilities("input", input.detach());
    check_probabilities("target", target.detach());
    const Tensor terms = binary_cross_entropy_terms(widen(input), widen(target));
    return reduce_terms(options.weight.defined() ? terms * options.weight : terms, options.reduction)
        .to(input.dtype());
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return binary_cross_entropy_with_logits(cast(input), cast(target), options);
  return named("binary_cross_entropy_with_logits", [&] {
    check_floating("input", input);
    check_floating("target", target);
    check_sizes("target", target, input.sizes());
    check_constant_factors("weight", options.weight, input);
    check_constant_factors("pos_weight", options.pos_weight, input);
    if (options.pos_weight.defined()) check_subtractable(options.pos_weight, target);
    const Tensor x = widen(input);
    const Tensor t = widen(target);
    // A logarithm for each class, so that a confident right answer leaves nothing to cancel.
    const Tensor terms = options.pos_weight.defined()
                             ? (t - 1) * log_sigmoid(-x) - t * options.pos_weight * log_sigmoid(x)
                             : op::logistic_loss(x, t);
    return reduce_terms(options.weight.defined() ? terms * options.weight : terms, options.reduction)
        .to(target.dtype());
  });
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  if (const detail::AutocastAs cast(AutocastClass::Float32); cast)
    return kl_div(cast(input), cast(target), options);
  return named("kl_div", [&] {
    check_floating("input", input);
    check_floating("target", target);
    check_pairs_up(input, target);
    const Tensor x = widen(input);
    const Tensor t = widen(target);
    const Tensor terms = options.log_target ? t.exp() * (t - x) : xlogy(t, t) - t * x;
    const Tensor loss = options.reduction == Reduction::BatchMean ? terms.sum() / length_of(terms, 0)
                                                                  : reduce_terms(terms, options.reduction);
    return loss.to(result_type(input, target));
  });
}

}  // namespace tenon
