#include "forward_mode.h"

#include <algorithm>

#include "calls.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/support/transform_rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace detail {

bool ForwardMode::has_tangent(const Tensor& tensor) const {
  return tangents_.has(tensor) && !tensor.impl().is_detached && tensor.is_floating_point();
}

Tensor ForwardMode::tangent_of(const Tensor& tensor) const {
  const StartCallsAt older(outer());
  return has_tangent(tensor) ? tangents_.read(tensor) : Tensor();
}

void ForwardMode::set_tangent(const Tensor& tensor, const Tensor& tangent) {
  const StartCallsAt older(outer());
  if (tangent.requires_grad()) note_recorded_tangents();
  tangents_.write(tensor, tangent);
}

void ForwardMode::attach(TensorList outputs, TensorList tangents) {
  for (size_t i = 0; i < tangents.size(); ++i) {
    const Tensor& output = outputs.at(i);
    if (!tangents[i].defined() || !output.defined() || !output.is_floating_point()) continue;
    TENON_CHECK(broadcasts_to(tangents[i].sizes(), output.sizes()),
                "the rule gave a tangent of shape {} for an output of shape {}", tangents[i].sizes(),
                output.sizes());
    const Tensor tangent = tangents[i].to(output);
    tangents_.attach(output, tangent.sizes() == output.sizes() ? tangent : tangent.expand_as(output));
  }
}

void ForwardMode::copy(const Operator& op, const Call& call) {
  const Tensor& target = *call.inputs[0].tensor;
  const Tensor& source = *call.inputs[1].tensor;
  TENON_CHECK(!target.impl().is_detached || !has_tangent(source),
              "inside jvp, values with a tangent cannot be written to a detached tensor; write to its clone");
  next(op, call, nullptr);
  if (!target.is_floating_point() || target.impl().is_detached) return;
  if (!has_tangent(source) && covers_storage(target)) return tangents_.erase(target);
  Tensor tangent =
      (has_tangent(source) ? tangent_of(source).to(target) : target.new_zeros({})).expand_as(target);
  tangents_.write(target, std::move(tangent));
}

// A pointwise operator's Jacobians are diagonal, so its gradient rule also maps each input's tangent to that
// input's share of the output's tangent.
Tensor ForwardMode::pointwise_tangent(const Operator& op, const Call& call, const Tensor& output) const {
  Tensor sum;
  if (!output.is_floating_point()) return sum;
  const Edge stand_in = {Ref<Node>::make(op.record().label), 0};
  stand_in.node->add_output(output);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor tangent = tangent_of(*call.inputs[i].tensor);
    if (!tangent.defined()) continue;
    const auto node = Ref<Node>::make(op.record().label);
    node->inputs.resize(call.inputs.size());
    node->inputs[i] = stand_in;
    node->add_output(output);
    {
      const NoGradGuard no_grad;
      Recorder recorder(*node, nullptr);
      node->backward = call.apply_gradient_rule(op.record().gradient, recorder);
    }
    for (SavedTensor& saved : node->saved) {
      if (saved.own_output >= 0) saved = SavedTensor::of(alias(output), edge_of(output));
    }
    const Tensor spread = tangent.sizes() == output.sizes() ? tangent : tangent.expand_as(output);
    sum = plus(std::move(sum), run_backward_function(*node, spread.to(output))[i]);
  }
  return sum;
}

// For an operator that has nothing but a kernel and a gradient rule.
Outputs ForwardMode::tangents_from_gradient_rule(const Operator& op, const Call& call,
                                                 TensorList outputs) const {
  TENON_CHECK(op.gradient_kind() == GradientKind::Rule,
              "jvp needs a reference, a gradient rule or a rule for tangents, but the operator has none");
  std::vector<Tensor> inputs;
  std::vector<Tensor> tangents;
  bool records = false;
  for (const Tensor* input : call.tensors()) {
    inputs.push_back(*input);
    tangents.push_back(tangent_of(*input));
    records =
        records || (GradMode::is_enabled() && (input->requires_grad() || tangents.back().requires_grad()));
  }
  std::vector<std::optional<OutputInfo>> shapes;
  for (const Tensor& output : outputs)
    shapes.push_back(output.defined() ? std::optional(OutputInfo::of(output)) : std::nullopt);
  return TensorList(tangents_from_backward(shapes, tangents, records, [&](TensorList incoming) {
    std::vector<Tensor> variables;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (tangents[i].defined()) variables.push_back(inputs[i] = as_variable(inputs[i]));
    }
    const std::vector<Tensor> found = pull_back(call_with(op, call, inputs), variables, incoming, true, true);
    std::vector<Tensor> gradients(inputs.size());
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (tangents[i].defined()) gradients[i] = found[next++];
    }
    return gradients;
  }));
}

bool ForwardMode::intercept(const Operator& op, const Call& call, Outputs* outputs) {
  const OperatorRecord& record = op.record();
  const bool matters =
      !tangents_are_paused && !record.traits.view &&
      std::ranges::any_of(call.inputs, [&](const Call::Input& input) { return has_tangent(*input.tensor); });
  if (!matters) return next(op, call, outputs);
  if (outputs == nullptr && !stays_in_place(op, call)) return false;

  const bool is_pointwise = record.traits.pointwise && record.gradient_kind == GradientKind::Rule;
  const bool is_constant =
      record.gradient_kind == GradientKind::NotDifferentiable && record.written_arguments == 0;
  // A reference that is recorded saves its intermediate values, and the backward pass needs their tangents.
  const bool is_recorded_reference =
      record.gradient_kind == GradientKind::ThroughReference && GradMode::is_enabled() &&
      std::ranges::any_of(call.tensors(), [](const Tensor* input) { return input->requires_grad(); });
  const bool has_rule = record.tangent_rule != nullptr && !is_recorded_reference;
  if (op.has_reference() && !is_pointwise && !is_constant && !has_rule) {
    const StartCallsAt here(this);
    record_reference(op, call, *outputs);
    return true;
  }

  const StartCallsAt older(outer());
  if (outputs == nullptr) {
    copy(op, call);
    return true;
  }
  next(op, call, outputs);
  Outputs tangents;
  if (has_rule) {
    call.apply_rule(record.tangent_rule, func::Tangents(*this, *outputs), tangents);
  } else if (is_pointwise && outputs->size() == 1) {
    tangents.push_back(pointwise_tangent(op, call, (*outputs)[0]));
  } else if (!is_constant) {
    tangents = tangents_from_gradient_rule(op, call, *outputs);
  }
  attach(*outputs, tangents);
  return true;
}

void ForwardMode::adopt(const CustomCall& call) {
  const StartCallsAt older(outer());
  adopt_in_older(call);
  if (tangents_are_paused ||
      std::ranges::none_of(call.inputs, [&](const Tensor& input) { return has_tangent(input); }))
    return;
  std::vector<Tensor> tangents;
  tangents.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) tangents.push_back(tangent_of(input));
  attach(call.outputs, call.forward(call.saved, tangents));
}

}  // namespace detail

Tensor func::Tangents::of(const Tensor& argument) const { return transform_.tangent_of(argument); }

Tensor func::Tangents::or_zeros(const Tensor& argument) const {
  const Tensor tangent = of(argument);
  return tangent.defined() ? tangent : zeros_like(argument);
}

}  // namespace tenon
