#include "calls.h"

#include "core/src/dispatch/dispatch.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/creation/ops.h"
#include "tenon/autograd.h"

namespace tenon::detail {

constinit thread_local int InsideGrad::depth_ = 0;

bool stays_in_place(const Operator& op, const Call& call) {
  if (op.record().shape != nullptr) Dispatch(op.record(), call).check_writable_in_place();
  return &op == &op::copy.entry();
}

Outputs call_with(const Operator& op, const Call& call, TensorList inputs) {
  Outputs outputs;
  const auto run = [&](const Call& changed) { invoke(op, changed, outputs); };
  with_inputs(op, call, inputs, std::cref(run));
  return outputs;
}

Tensor as_variable(const Tensor& tensor) {
  if (tensor.requires_grad()) return tensor.expand(tensor.sizes());
  return alias(tensor).requires_grad_();
}

std::vector<Tensor> pull_back(TensorList outputs, TensorList variables, TensorList gradients,
                              bool retain_graph, bool create_graph) {
  std::vector<Tensor> roots;
  std::vector<Tensor> weights;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    weights.push_back(gradients[i]);
  }
  if (roots.empty() || variables.empty()) return std::vector<Tensor>(variables.size());
  return autograd::grad(roots, variables.vec(), weights, retain_graph, create_graph, true);
}

}  // namespace tenon::detail
