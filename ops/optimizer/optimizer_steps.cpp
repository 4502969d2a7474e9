#include "ops.h"

#include "ops/support/rules.h"

namespace tenon {
namespace {

void check_matches(TensorList params, const char* name, TensorList others) {
  TENON_CHECK(others.size() == params.size(),
              "there are {} parameters but {} tensors in '{}'; each parameter needs exactly one",
              params.size(), others.size(), name);
  for (size_t i = 0; i < params.size(); ++i) {
    check_floating("params", params[i]);
    check_same_dtype("params", params[0], name, others[i]);
    check_same_dtype("params", params[i], name, others[i]);
    check_sizes(name, others[i], params[i].sizes());
  }
}

Tensor decayed_gradient(const Tensor& param, const Tensor& grad, bool maximize, double weight_decay) {
  const Tensor downhill = maximize ? -widen(grad) : widen(grad);
  return weight_decay == 0 ? downhill : downhill.add(param, weight_decay);
}

}  // namespace

void sgd_reference(TensorList params, TensorList grads, TensorList momenta, const SgdStep& step) {
  for (size_t i = 0; i < params.size(); ++i) {
    Tensor update = decayed_gradient(params[i], grads[i], step.maximize, step.weight_decay);
    if (!momenta.empty()) {
      const Tensor velocity =
          step.first ? update : (widen(momenta[i]) * step.momentum).add_(update, 1 - step.dampening);
      momenta[i].copy_(velocity);
      update = step.nesterov ? update.add(velocity, step.momentum) : velocity;
    }
    params[i].sub_(update, step.lr);
  }
}

void adam_reference(TensorList params, TensorList grads, TensorList means, TensorList squares,
                    TensorList maxima, const AdamStep& step) {
  for (size_t i = 0; i < params.size(); ++i) {
    const Tensor grad =
        decayed_gradient(params[i], grads[i], step.maximize, step.decoupled ? 0 : step.weight_decay);
    const Tensor mean = widen(means[i]).add(grad - means[i], 1 - step.beta1);
    Tensor square = (widen(squares[i]) * step.beta2).add_(grad * grad, 1 - step.beta2);
    means[i].copy_(mean);
    squares[i].copy_(square);
    if (!maxima.empty()) {
      square = maximum(square, maxima[i]);
      maxima[i].copy_(square);
    }
    Tensor update = (mean * step.mean_share).add_(grad, step.gradient_share);
    if (step.adaptive) update = update / (square.sqrt() * step.deviation_correction() + step.eps);
    const double keep = step.decoupled ? 1 - step.lr * step.weight_decay : 1;
    params[i].copy_((widen(params[i]) * keep).sub_(update, step.step_size()));
  }
}

void rmsprop_reference(TensorList params, TensorList grads, TensorList squares, TensorList momenta,
                       TensorList means, const RmspropStep& step) {
  for (size_t i = 0; i < params.size(); ++i) {
    const Tensor grad = decayed_gradient(params[i], grads[i], step.maximize, step.weight_decay);
    Tensor variance = (widen(squares[i]) * step.alpha).add_(grad * grad, 1 - step.alpha);
    squares[i].copy_(variance);
    if (!means.empty()) {
      const Tensor mean = widen(means[i]).add(grad - means[i], 1 - step.alpha);
      means[i].copy_(mean);
      variance.sub_(mean * mean);
    }
    const Tensor update = grad / (variance.sqrt() + step.eps);
    if (!momenta.empty()) momenta[i].copy_(update.add_(momenta[i], step.momentum));
    params[i].sub_(update, step.lr);
  }
}

void adagrad_reference(TensorList params, TensorList grads, TensorList sums, const AdagradStep& step) {
  for (size_t i = 0; i < params.size(); ++i) {
    const Tensor grad = decayed_gradient(params[i], grads[i], step.maximize, step.weight_decay);
    const Tensor sum = (grad * grad).add_(sums[i]);
    sums[i].copy_(sum);
    params[i].sub_(grad / (sum.sqrt() + step.eps), step.lr);
  }
}

void adadelta_reference(TensorList params, TensorList grads, TensorList squares, TensorList deltas,
                        const AdadeltaStep& step) {
  for (size_t i = 0; i < params.size(); ++i) {
    const Tensor grad = decayed_gradient(params[i], grads[i], step.maximize, step.weight_decay);
    const Tensor square = (widen(squares[i]) * step.rho).add_(grad * grad, 1 - step.rho);
    const Tensor delta = (widen(deltas[i]) + step.eps).sqrt() / (square + step.eps).sqrt() * grad;
    squares[i].copy_(square);
    deltas[i].copy_((widen(deltas[i]) * step.rho).add_(delta * delta, 1 - step.rho));
    params[i].sub_(delta, step.lr);
  }
}

void average_reference(TensorList averages, TensorList sources, double weight) {
  for (size_t i = 0; i < averages.size(); ++i) averages[i].add_(widen(sources[i]) - averages[i], weight);
}

void declare_optimizer_steps() {
  op::follow_parameter.declare({
      .name = "tenon::follow_parameter",
      .arguments = {"copy", "param"},
      .traits = {.writes = {"copy"}},
      .shape =
          [](const Tensor& copy, const Tensor& param) {
            check_floating("copy", copy);
            check_floating("param", param);
            check_sizes("param", param, copy.sizes());
          },
      .reference =
          [](const Tensor& copy, const Tensor& param) {
            copy.copy_(where(copy.to(param.dtype()) == param, copy, param));
          },
      .gradient = kNotDifferentiable,
  });
  op::sgd_step.declare({
      .name = "tenon::sgd_step",
      .arguments = {"params", "grads", "momenta", "step"},
      .traits = {.writes = {"params", "momenta"}},
      .shape =
          [](TensorList params, TensorList grads, TensorList momenta, const SgdStep& /*step*/) {
            check_matches(params, "grads", grads);
            if (!momenta.empty()) check_matches(params, "momenta", momenta);
          },
      .reference = sgd_reference,
      .gradient = kNotDifferentiable,
  });
  op::adam_step.declare({
      .name = "tenon::adam_step",
      .arguments = {"params", "grads", "means", "squares", "maxima", "step"},
      .traits = {.writes = {"params", "means", "squares", "maxima"}},
      .shape =
          [](TensorList params, TensorList grads, TensorList means, TensorList squares, TensorList maxima,
             const AdamStep& /*step*/) {
            check_matches(params, "grads", grads);
            check_matches(params, "means", means);
            check_matches(params, "squares", squares);
            if (!maxima.empty()) check_matches(params, "maxima", maxima);
          },
      .reference = adam_reference,
      .gradient = kNotDifferentiable,
  });
  op::rmsprop_step.declare({
      .name = "tenon::rmsprop_step",
      .arguments = {"params", "grads", "squares", "momenta", "means", "step"},
      .traits = {.writes = {"params", "squares", "momenta", "means"}},
      .shape =
          [](TensorList params, TensorList grads, TensorList squares, TensorList momenta, TensorList means,
             const RmspropStep& /*step*/) {
            check_matches(params, "grads", grads);
            check_matches(params, "squares", squares);
            if (!momenta.empty()) check_matches(params, "momenta", momenta);
            if (!means.empty()) check_matches(params, "means", means);
          },
      .reference = rmsprop_reference,
      .gradient = kNotDifferentiable,
  });
  op::adagrad_step.declare({
      .name = "tenon::adagrad_step",
      .arguments = {"params", "grads", "sums", "step"},
      .traits = {.writes = {"params", "sums"}},
      .shape =
          [](TensorList params, TensorList grads, TensorList sums, const AdagradStep& /*step*/) {
            check_matches(params, "grads", grads);
            check_matches(params, "sums", sums);
          },
      .reference = adagrad_reference,
      .gradient = kNotDifferentiable,
  });
  op::adadelta_step.declare({
      .name = "tenon::adadelta_step",
      .arguments = {"params", "grads", "squares", "deltas", "step"},
      .traits = {.writes = {"params", "squares", "deltas"}},
      .shape =
          [](TensorList params, TensorList grads, TensorList squares, TensorList deltas,
             const AdadeltaStep& /*step*/) {
            check_matches(params, "grads", grads);
            check_matches(params, "squares", squares);
            check_matches(params, "deltas", deltas);
          },
      .reference = adadelta_reference,
      .gradient = kNotDifferentiable,
  });
  op::average_step.declare({
      .name = "tenon::average_step",
      .arguments = {"params", "sources", "weight"},
      .traits = {.writes = {"params"}},
      .shape = [](TensorList params, TensorList sources,
                  double /*weight*/) { check_matches(params, "sources", sources); },
      .reference = average_reference,
      .gradient = kNotDifferentiable,
  });
}

}  // namespace tenon
