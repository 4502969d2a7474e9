#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops.h"
#include "ops/support/layer_rules.h"
#include "ops/transforms/calls.h"
#include "tenon/autograd.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

std::array<TensorSpec, 3> forward_shape(const Tensor& projected, const Tensor& h, const Optional& c,
                                        const Tensor& weight, const Optional& bias, bool /*reverse*/,
                                        bool keep) {
  check_floating("projected", projected);
  check_same_dtype("projected", projected, "weight", weight);
  check_same_dtype("projected", projected, "bias", bias);
  const int64_t gates = c.defined() ? 4 : 3;
  TENON_CHECK(
      projected.dim() == 3 && projected.size(0) > 0 && projected.size(2) % gates == 0 && weight.dim() == 2,
      "needs projected inputs [T,N,{}*H] with at least one step, and a matrix of weights, got shapes {} and "
      "{}",
      gates, projected.sizes(), weight.sizes());
  const int64_t steps = projected.size(0);
  const int64_t batch = projected.size(1);
  const int64_t hidden = projected.size(2) / gates;
  const int64_t state = steps == 1 && c.defined() && weight.size(1) > 0 ? weight.size(1) : hidden;
  check_sizes("weight", weight, {gates * hidden, state});
  check_sizes("bias", bias, gates * hidden);
  check_sizes("h", h, {batch, state});
  check_sizes("c", c, {batch, hidden});
  const Dtype wide = detail::widened(projected.dtype());
  return {TensorSpec{.sizes = {steps, batch, hidden}, .dtype = wide},
          c.defined() ? TensorSpec{.sizes = c.sizes(), .dtype = wide} : TensorSpec{.absent = true},
          keep ? TensorSpec{.sizes = {steps, batch, (gates + 1) * hidden}, .dtype = wide}
               : TensorSpec{.absent = true}};
}

op::TensorTriple forward_reference(const Tensor& projected, const Tensor& first_h, const Optional& first_c,
                                   const Tensor& weight, const Optional& bias, bool reverse, bool keep) {
  const Dtype wide = detail::widened(projected.dtype());
  Tensor h = first_h.to(wide);
  Tensor c = first_c.defined() ? first_c.to(wide) : Tensor();
  std::vector<Tensor> steps = projected.unbind(0);
  std::vector<Tensor> kept(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t t = reverse ? steps.size() - 1 - i : i;
    const Tensor of_state = widen(linear(h.to(weight.dtype()), weight, bias));
    std::vector<Tensor> parts;
    if (c.defined()) {
      const std::vector<Tensor> sums = (of_state + steps[t]).unflatten(1, {4, weight.size(0) / 4}).unbind(1);
      parts = {sums[0].sigmoid(), sums[1].sigmoid(), sums[2].tanh(), sums[3].sigmoid()};
      c = parts.emplace_back(parts[1] * c + parts[0] * parts[2]);
      h = parts[3] * c.tanh();
    } else {
      const std::vector<Tensor> given = steps[t].unflatten(1, {3, h.size(1)}).unbind(1);
      const std::vector<Tensor> own = of_state.unflatten(1, {3, h.size(1)}).unbind(1);
      const Tensor reset = (given[0] + own[0]).sigmoid();
      parts = {reset, (given[1] + own[1]).sigmoid(), (given[2] + reset * own[2]).tanh(), own[2]};
      h = (h - parts[2]) * parts[1] + parts[2];
    }
    steps[t] = h;
    if (keep) kept[t] = cat(parts, 1).detach();
  }
  return {stack(steps), c, keep ? stack(kept) : Tensor()};
}

Backward gradient(Recorder& recorder, const Tensor& projected, const Tensor& h, const Optional& c,
                  const Tensor& weight, const Optional& bias, bool reverse, bool keep) {
  TENON_CHECK(keep, "the gradient is computed from the gates, so keep must be true");
  recorder.mark_non_differentiable(2);
  return [inputs = std::array{recorder.save(projected), recorder.save(h), recorder.save(c),
                              recorder.save(weight), recorder.save(bias)},
          outputs = recorder.save_output(0), kept = recorder.save_output(2), reverse](BackwardPass& pass) {
    const std::vector<Tensor> gradients = op::recurrent_steps_backward(
        pass.grad(0), pass.has_grad(1) ? pass.grad(1) : Tensor(), pass[inputs[0]], pass[inputs[1]],
        pass[inputs[2]], pass[inputs[3]], pass[inputs[4]], pass[outputs].detach(), pass[kept], reverse);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (pass.needs(i)) pass.set(i, gradients[i]);
    }
  };
}

std::vector<TensorSpec> backward_shape(const Tensor& grad, const Optional& c_grad, const Tensor& projected,
                                       const Tensor& h, const Optional& c, const Tensor& weight,
                                       const Optional& bias, const Tensor& outputs, const Tensor& kept,
                                       bool reverse) {
  const auto forward = forward_shape(projected, h, c, weight, bias, reverse, true);
  TENON_CHECK(c.defined() || !c_grad.defined(), "a GRU has no c, so c_grad must be undefined");
  check_sizes("grad", grad, forward[0].sizes);
  check_sizes("c_grad", c_grad, forward[1].sizes);
  check_sizes("outputs", outputs, forward[0].sizes);
  check_sizes("kept", kept, forward[2].sizes);
  std::vector<TensorSpec> specs;
  for (const Tensor& input : std::array<Tensor, 5>{projected, h, c, weight, bias})
    specs.push_back(input.defined() ? TensorSpec{.sizes = input.sizes(), .dtype = input.dtype()}
                                    : TensorSpec{.absent = true});
  specs[0].compute_dtype = projected.dtype();
  return specs;
}

// It runs the steps again, so that second derivatives reach the inputs.
std::vector<Tensor> backward_reference(const Tensor& grad, const Optional& c_grad, const Tensor& projected,
                                       const Tensor& h, const Optional& c, const Tensor& weight,
                                       const Optional& bias, const Tensor& /*outputs*/,
                                       const Tensor& /*kept*/, bool reverse) {
  const bool creates_graph = GradMode::is_enabled();
  const AutoGradMode recording(true);
  std::vector<Tensor> inputs = {projected, h, c, weight, bias};
  autograd::variable_list given;
  for (Tensor& input : inputs) {
    if (!input.defined()) continue;
    // A node for each input, since one may be computed from another.
    input = detail::as_variable(creates_graph ? input : detail::alias(input));
    given.push_back(input);
  }
  const auto [outputs, last_c, kept] =
      forward_reference(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], reverse, false);
  const autograd::variable_list gradients =
      c_grad.defined() ? autograd::grad({outputs, last_c}, given, {grad.to(outputs), c_grad.to(outputs)},
                                        creates_graph, creates_graph)
                       : autograd::grad({outputs}, given, {grad.to(outputs)}, creates_graph, creates_graph);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) inputs[i] = gradients[next++];
  }
  return inputs;
}

}  // namespace

void declare_recurrent_steps() {
  op::recurrent_steps.declare({
      .name = "tenon::recurrent_steps",
      .arguments = {"projected", "h", "c", "weight", "bias", "reverse", "keep"},
      .shape = forward_shape,
      .reference = forward_reference,
      .gradient = gradient,
      .flops = [](const Tensor& projected, const Tensor& h,
                  const auto&...) { return 2 * static_cast<double>(projected.numel() * h.size(1)); },
  });
  declare_through_reference(
      op::recurrent_steps_backward, "tenon::recurrent_steps_backward",
      {"grad", "c_grad", "projected", "h", "c", "weight", "bias", "outputs", "kept", "reverse"},
      backward_shape, backward_reference);
}

op::TensorPair run_recurrent_steps(const Tensor& projected, const Tensor& h, const Tensor& c,
                                   const Tensor& weight, const Tensor& bias, bool reverse) {
  const detail::AutocastAs cast(AutocastClass::Lower);
  const Tensor w = cast(weight);
  const Optional b = cast(bias);
  const bool keep = needs_gradient({&projected, &h, &c, &weight, &bias});
  const auto [outputs, last_c, kept] =
      op::recurrent_steps.entry().has_kernel(projected.device().type(), projected.dtype())
          ? op::recurrent_steps(projected, h, c, w, b, reverse, keep)
          : forward_reference(projected, h, c, w, b, reverse, false);
  return {outputs, last_c};
}

}  // namespace tenon
