// The direct rules of the products for `vmap` and `jvp`. A factor that the examples share is never copied for
// each of them: their rows become the rows of one product.

#include "ops/support/transform_rules.h"

#include "ops.h"

namespace tenon {
namespace {

// [B,G,m,k] times [G,k,n] to [B,G,m,n].
Tensor times_shared(const Tensor& batch, const Tensor& shared) {
  const Tensor rows = batch.transpose(0, 1).flatten(1, 2);
  return op::bmm(rows, shared).unflatten(1, {batch.size(0), batch.size(2)}).transpose(0, 1);
}

Tensor batched_bmm(const Batch& batch, const Tensor& a, const Tensor& b) {
  if (!batch.varies(b)) return times_shared(batch.stacked(a), b);
  if (!batch.varies(a)) return times_shared(batch.stacked(b).mT(), a.mT()).mT();
  return op::bmm(batch.folded(a), batch.folded(b));
}

Tensor batched_mm(const Batch& batch, const Tensor& a, const Tensor& b) {
  if (!batch.varies(b)) return op::mm(batch.folded(a), b);
  if (batch.varies(a)) return op::bmm(batch.stacked(a), batch.stacked(b));
  return op::mm(batch.folded(b.t()), a.t()).view({batch.size(), b.size(1), a.size(0)}).mT();
}

Tensor linear_tangent(const Tangents& tangents, const Tensor& input, const Tensor& weight,
                      const OptionalTensor& bias) {
  const Tensor dx = tangents.of(input);
  const Tensor dw = tangents.of(weight);
  const Tensor db = tangents.of(bias);
  if (!dw.defined()) return dx.defined() ? op::linear(dx, weight, db) : db;
  return plus(op::linear(input, dw, db), dx.defined() ? op::linear(dx, weight, {}) : dx);
}

}  // namespace

void add_product_transform_rules() {
  op::bmm.add_batch_rule(batched_bmm).add_tangent_rule(kBilinear<op::bmm>);
  op::mm.add_batch_rule(batched_mm).add_tangent_rule(kBilinear<op::mm>);
  op::linear.add_tangent_rule(linear_tangent);
  op::linear.add_batch_rule(
      [](const Batch& batch, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
        return batch.varies(weight) || batch.varies(bias) ? Tensor()
                                                          : op::linear(batch.stacked(input), weight, bias);
      });
  op::grouped_outer.add_tangent_rule(kBilinear<op::grouped_outer>);
}

}  // namespace tenon
