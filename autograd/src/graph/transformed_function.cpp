// A Function inside `vmap` or `jvp`. Its forward runs as usual, and then each transform takes over the
// Function's own derivatives.

#include <algorithm>

#include "autograd/src/call/transform.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph.h"
#include "graph_ops.h"
#include "tenon/function.h"

namespace tenon::detail {

using autograd::variable_list;

namespace {

void replace_all(variable_list& list, const Tensor& old, const Tensor& replacement) {
  std::ranges::replace_if(list, [&](const Tensor& tensor) { return tensor.is_same(old); }, replacement);
}

bool shares_memory(const Tensor& tensor, TensorList others) {
  return std::ranges::any_of(
      others, [&](const Tensor& other) { return other.defined() && other.is_alias_of(tensor); });
}

class PauseTangents {
 public:
  PauseTangents() = default;
  PauseTangents(const PauseTangents&) = delete;
  PauseTangents& operator=(const PauseTangents&) = delete;
  ~PauseTangents() { Transform::tangents_are_paused = before_; }

 private:
  bool before_ = std::exchange(Transform::tangents_are_paused, true);
};

}  // namespace

// Each result gets a storage of its own, since that is where its tangent will be kept.
variable_list FunctionCall::transformed_results(const Rules& rules) {
  const NoGradGuard no_grad;
  const PauseTangents paused;
  const uint64_t first_serial = Storage::next_serial();
  std::optional<variable_list> batched;
  for (Transform* next = Transform::newest(); rules.vmap && !batched && next != nullptr;
       next = Transform::newest(next->outer())) {
    batched = next->run_batch_rule(rules.vmap, inputs_, context_->to_save_);
  }
  variable_list results = batched ? *std::move(batched) : rules.forward();
  TENON_CHECK(context_->dirty_.empty() || std::ranges::none_of(inputs_, is_transformed),
              "a Function that changes its inputs in place cannot run inside vmap or jvp");
  if (!context_->dirty_.empty()) return results;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor result = results[i];
    if (!result.defined()) continue;
    if (is_made_since(result, first_serial) && covers_storage(result) && !result.impl().is_detached &&
        !shares_memory(result, TensorList(results.data(), i)))
      continue;
    results[i] = graph_ops.clone(result);
    replace_all(context_->constant_, result, results[i]);
    if (!shares_memory(result, inputs_)) replace_all(context_->to_save_, result, results[i]);
  }
  return results;
}

// The context is a copy, since a rule may run in several threads, or inside itself.
variable_list FunctionCall::call_rule(BackwardFunction rule, autograd::AutogradContext context,
                                      TensorList saved, TensorList incoming) {
  context.given_ = saved;
  context.pass_ = nullptr;
  variable_list arguments = incoming.vec();
  return rule(&context, arguments);
}

variable_list FunctionCall::run_transformed(const Rules& rules) {
  CustomCall call;
  variable_list results;
  try {
    results = transformed_results(rules);
  } catch (...) {
    rethrow_in(node_->name);
  }
  if (!context_->dirty_.empty()) return finish(results);
  call.inputs = inputs_;
  call.saved = context_->to_save_;
  const variable_list constants = context_->constant_;
  call.outputs = finish(results);
  std::vector<std::optional<OutputInfo>> shapes;
  std::vector<bool> is_constant;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& output = call.outputs[i];
    shapes.push_back(output.defined() ? std::optional(OutputInfo::of(output)) : std::nullopt);
    is_constant.push_back(output.defined() && shares_memory(output, constants));
    if (output.defined()) replace_all(call.saved, results[i], output);
  }

  autograd::AutogradContext context = *context_;
  context.to_save_.clear();
  context.constant_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i)
    context.needs_grad_[i] = inputs_[i].defined() && inputs_[i].is_floating_point();
  call.backward = [context, backward = backward_, is_tensor = is_tensor_](TensorList saved,
                                                                          TensorList grads) {
    return by_tensor_input(call_rule(backward, context, saved, grads), is_tensor);
  };
  call.forward = [context, jvp = rules.jvp, backward = call.backward, shapes, is_constant](
                     TensorList saved, TensorList tangents) {
    const auto requires_grad = [](TensorList list) {
      return std::ranges::any_of(list, &Tensor::requires_grad);
    };
    const bool records = GradMode::is_enabled() && (requires_grad(saved) || requires_grad(tangents));
    variable_list results =
        jvp != nullptr ? call_rule(jvp, context, saved, tangents)
                       : tangents_from_backward(shapes, tangents, records,
                                                [&](TensorList grads) { return backward(saved, grads); });
    TENON_CHECK(results.size() == shapes.size(), "jvp returned {} tangents, but forward has {} results",
                results.size(), shapes.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_constant[i]) results[i].reset();
    }
    return results;
  };
  try {
    if (Transform* newest = Transform::newest()) newest->adopt(call);
  } catch (...) {
    rethrow_in(node_->name);
  }
  return call.outputs;
}

}  // namespace tenon::detail
