// A Function inside `vmap`. Its forward has run on placeholders without recording, so the batches of its
// outputs get a node of their own, whose derivatives are the Function's under another vmap.

#include <algorithm>

#include "batching.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/function.h"

namespace tenon::detail {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

struct BatchedFunction : autograd::Function<BatchedFunction> {
  static variable_list forward(AutogradContext* context, TensorList /*inputs*/, const CustomCall& call) {
    context->save_for_backward(call.saved);
    context->saved_data = {{"backward", call.backward}, {"forward", call.forward}};
    return call.outputs;
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    variable_list results = derive(context, "backward", gradients);
    results.emplace_back();
    return results;
  }
  static variable_list jvp(AutogradContext* context, const variable_list& tangents) {
    return derive(context, "forward", tangents);
  }

 private:
  static variable_list derive(AutogradContext* context, const char* direction, TensorList incoming) {
    return context->saved_data.at(direction).to<CustomCall::Derivative>()(context->get_saved_variables(),
                                                                          incoming);
  }
};

// The flags say which of the tensors are batches. Every result is one.
CustomCall::Derivative for_batches(CustomCall::Derivative derivative, int64_t size,
                                   std::vector<bool> saved_vary, std::vector<bool> incoming_vary) {
  return [derivative = std::move(derivative), size, saved_vary = std::move(saved_vary),
          incoming_vary = std::move(incoming_vary)](TensorList saved, TensorList incoming) {
    Batching batching(size, func::Randomness::Same);
    const auto examples_of = [&](TensorList given, const std::vector<bool>& vary) {
      variable_list tensors = given.vec();
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (vary[i] && tensors[i].defined()) tensors[i] = batching.placeholder_for(tensors[i]);
      }
      return tensors;
    };
    variable_list results = derivative(examples_of(saved, saved_vary), examples_of(incoming, incoming_vary));
    for (Tensor& result : results) result = batching.stacked(result);
    return results;
  };
}

}  // namespace

void Batching::adopt(const CustomCall& call) {
  const StartCallsAt older(outer());
  const auto is_batch = [&](const Tensor& tensor) { return varies(tensor); };
  if (std::ranges::none_of(call.inputs, is_batch) && std::ranges::none_of(call.outputs, is_batch))
    return adopt_in_older(call);

  CustomCall batched;
  std::vector<bool> inputs_vary;
  for (const Tensor& input : call.inputs) {
    inputs_vary.push_back(varies(input));
    batched.inputs.push_back(varies(input) ? stacked(input) : input);
  }
  for (const Tensor& output : call.outputs) {
    if (output.defined()) make_varying(alias(output));
    batched.outputs.push_back(output.defined() ? alias(stacked(output)) : output);
  }
  std::vector<bool> saved_vary;
  for (const Tensor& saved : call.saved) {
    const auto output =
        std::ranges::find_if(call.outputs, [&](const Tensor& tensor) { return tensor.is_same(saved); });
    saved_vary.push_back(varies(saved));
    if (output != call.outputs.end()) {
      batched.saved.push_back(batched.outputs[output - call.outputs.begin()]);
    } else {
      batched.saved.push_back(varies(saved) ? stacked(saved) : saved);
    }
  }
  batched.backward = for_batches(call.backward, size_, saved_vary, std::vector(call.outputs.size(), true));
  batched.forward = for_batches(call.forward, size_, saved_vary, inputs_vary);
  const variable_list outputs = BatchedFunction::apply(TensorList(batched.inputs), batched);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) batches_.attach(call.outputs[i], outputs[i]);
  }
}

std::optional<variable_list> Batching::run_batch_rule(const BatchRule& rule, TensorList inputs,
                                                      variable_list& saved) {
  if (std::ranges::none_of(inputs, [&](const Tensor& input) { return varies(input); })) return std::nullopt;
  const StartCallsAt older(outer());
  variable_list results = rule(func::Batch(*this));
  for (Tensor& result : results) {
    if (!result.defined()) continue;
    TENON_CHECK(result.dim() > 0 && result.size(0) == size_,
                "its vmap must return the results of all {} examples along the first dimension, got shape {}",
                size_, result.sizes());
    const Tensor batch = std::exchange(result, placeholder_for(result));
    std::ranges::replace_if(saved, [&](const Tensor& tensor) { return tensor.is_same(batch); }, result);
  }
  return results;
}

}  // namespace tenon::detail
