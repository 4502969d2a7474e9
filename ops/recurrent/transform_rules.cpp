// The direct rules of LSTM and GRU for `vmap`. Examples that share the weights become more sequences.

#include "ops/support/transform_rules.h"

#include "autograd/src/call/transform.h"
#include "ops.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

// From [T,N,W] for each of B examples to [T,B*N,W], and back to [B,T,N,W].
Tensor as_sequences(const Batch& batch, const Tensor& steps) {
  return batch.stacked(steps).transpose(0, 1).flatten(1, 2);
}
Tensor by_example(const Batch& batch, const Tensor& steps, int64_t sequences) {
  return steps.defined() ? steps.unflatten(1, {batch.size(), sequences}).transpose(0, 1) : steps;
}

op::TensorTriple batched_steps(const Batch& batch, const Tensor& projected, const Tensor& h,
                               const Optional& c, const Tensor& weight, const Optional& bias, bool reverse,
                               bool keep) {
  if (batch.varies(weight) || batch.varies(bias)) return {};
  const auto [outputs, last_c, kept] = op::recurrent_steps(as_sequences(batch, projected), batch.folded(h),
                                                           batch.folded(c), weight, bias, reverse, keep);
  return {by_example(batch, outputs, h.size(0)), last_c, by_example(batch, kept, h.size(0))};
}

std::vector<Tensor> batched_backward(const Batch& batch, const Tensor& grad, const Optional& c_grad,
                                     const Tensor& projected, const Tensor& h, const Optional& c,
                                     const Tensor& weight, const Optional& bias, const Tensor& outputs,
                                     const Tensor& kept, bool reverse) {
  // The saved outputs and gates carry no tangents, which an older transform might need.
  if (batch.varies(weight) || batch.varies(bias) || detail::Transform::newest() != nullptr) return {};
  std::vector<Tensor> gradients = op::recurrent_steps_backward(
      as_sequences(batch, grad), batch.folded(c_grad), as_sequences(batch, projected), batch.folded(h),
      batch.folded(c), weight, bias, as_sequences(batch, outputs), as_sequences(batch, kept), reverse);
  gradients[0] = by_example(batch, gradients[0], h.size(0));

  // Those of the weight and the bias are sums over all examples, so each example's are found here. A GRU's
  // reset gate scales the state's part of the candidate.
  const Tensor of_state = gradients[0].to(kept.dtype(), false, true);
  const int64_t hidden = outputs.size(2);
  if (!c.defined()) of_state.narrow(3, 2 * hidden, hidden).mul_(batch.stacked(kept).narrow(3, 0, hidden));
  const int64_t steps = outputs.size(0);
  Tensor states = batch.stacked(h).to(kept.dtype()).unsqueeze(1);
  if (steps > 1) {
    const Tensor later = batch.stacked(outputs).narrow(1, reverse ? 1 : 0, steps - 1);
    states = reverse ? cat({later, states}, 1) : cat({states, later}, 1);
  }
  gradients[3] = bmm(of_state.flatten(1, 2).mT(), states.flatten(1, 2));
  if (bias.defined()) gradients[4] = of_state.sum({1, 2});
  return gradients;
}

}  // namespace

void add_recurrent_transform_rules() {
  op::recurrent_steps.add_batch_rule(batched_steps);
  op::recurrent_steps_backward.add_batch_rule(batched_backward);
}

}  // namespace tenon
