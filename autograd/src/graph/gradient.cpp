#include "tenon/gradient.h"

#include "autograd/src/call/watcher.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph.h"
#include "tenon/grad_mode.h"
#include "tenon/transform_rules.h"

namespace tenon {

bool Recorder::needs(size_t input) const { return input < node_.inputs.size() && node_.inputs[input]; }

Saved Recorder::save(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const bool doomed = overwritten_ != nullptr && overwritten_->is_alias_of(tensor);
  node_.saved.push_result_of([&] {
    return detail::SavedTensor::of(doomed ? detail::copy_of(tensor) : detail::alias(tensor),
                                   detail::edge_of(tensor));
  });
  return Saved(node_.saved.size() - 1);
}

Saved Recorder::save_output(size_t output) {
  node_.saved.push_back({.own_output = static_cast<int32_t>(output)});
  return Saved(node_.saved.size() - 1);
}

IntArrayRef BackwardPass::input_sizes(size_t input) const {
  TENON_CHECK(
      needs(input),
      "the gradient rule asked for the shape of input {}, which needs no gradient; check needs() first",
      input);
  const detail::Edge& edge = node_.inputs[input];
  return edge.node->outputs[edge.output].sizes;
}

const Tensor& BackwardPass::grad(size_t output) {
  TENON_CHECK(output < grads_.size(),
              "the gradient rule asked for the gradient of output {}, but there are {} outputs", output,
              grads_.size());
  Tensor& grad = grads_[output];
  if (!grad.defined()) {
    const detail::OutputInfo& info = node_.outputs[output];
    grad = detail::allocate(info.sizes, info.dtype, info.device);
    detail::fill_elements(grad, 0);
  }
  return grad;
}

bool BackwardPass::owns_grad(size_t output) { return detail::is_exclusively_owned(grad(output)); }

Tensor BackwardPass::operator[](Saved saved) const {
  if (saved.index_ < 0) return {};
  TENON_CHECK(!node_.saved.empty(),
              "the tensors saved for backward were freed by an earlier backward pass; give that pass "
              "retain_graph = true to go through the graph again");
  const detail::SavedTensor& entry = ArrayRef<detail::SavedTensor>(node_.saved).at(saved.index_);
  if (!GradMode::is_enabled() || (!entry.edge && entry.own_output < 0)) return entry.read();

  Tensor with_history = detail::alias(entry.read());
  detail::state_of(with_history).edge = entry.edge ? entry.edge
                                                   : detail::Edge{detail::Ref<detail::Node>::share(&node_),
                                                                  static_cast<uint32_t>(entry.own_output)};
  return with_history;
}

Tensor BackwardPass::without_curvature(Tensor gradient) const {
  // The transforms give zeros for an unused input anyway, and the node's inputs may not outlive them.
  if (!GradMode::is_enabled() || detail::is_transforming()) return gradient;
  Tensor result = detail::alias(gradient);
  const auto node = detail::pass_gradient_through(node_.name, result, detail::edge_of(gradient));
  for (const detail::Edge& input : node_.inputs) node->inputs.push_back(input);
  node->backward = [count = node->inputs.size()](BackwardPass& pass) {
    pass.set(0, pass.grad());
    const Tensor zero = detail::allocate({}, pass.grad().dtype(), pass.grad().device());
    detail::fill_elements(zero, 0);
    for (size_t i = 1; i < count; ++i) {
      if (!pass.needs(i)) continue;
      const IntArrayRef sizes = pass.input_sizes(i);
      pass.set(i, detail::alias(zero, sizes, DimVector(sizes.size(), 0), 0));
    }
  };
  detail::announce(node);
  return result;
}

void BackwardPass::set(size_t input, Tensor gradient) {
  TENON_CHECK(input < inputs_.size(),
              "the gradient rule set the gradient of input {}, but there are {} tensor inputs", input,
              inputs_.size());
  inputs_[input].given = true;
  inputs_[input].gradient = std::move(gradient);
}

}  // namespace tenon
