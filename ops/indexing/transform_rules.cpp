// The direct rules of gathering and scattering for `vmap` and `jvp`.

#include "ops/support/transform_rules.h"

#include "ops.h"

namespace tenon {
namespace {

template <const auto& kOp>
void add_scatter_rules() {
  kOp.add_batch_rule(
      [](const Batch& batch, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
        return kOp(stacked_vectors(batch, self), behind_batch(dim), stacked_vectors(batch, index),
                   stacked_vectors(batch, src));
      });
  kOp.add_tangent_rule(
      [](const Tangents& tangents, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
        return kOp(tangents.or_zeros(self), dim, index, tangents.or_zeros(src));
      });
}

// A shared tensor is not expanded, or its gradient would be that large for each example.
Tensor batched_gather(const Batch& batch, const Tensor& self, int64_t dim, const Tensor& index) {
  if (batch.varies(self) || self.dim() == 0 || index.dim() != self.dim())
    return op::gather(stacked_vectors(batch, self), behind_batch(dim), stacked_vectors(batch, index));
  dim = wrap_dim(dim, self.dim());
  const Tensor all = batch.stacked(index).movedim(0, dim);
  return op::gather(self, dim, all.flatten(dim, dim + 1)).view(all.sizes()).movedim(dim, 0);
}

Tensor batched_index_select(const Batch& batch, const Tensor& self, int64_t dim, const Tensor& index) {
  if (self.dim() == 0 || (batch.varies(self) && batch.varies(index))) return {};
  dim = wrap_dim(dim, self.dim());
  if (batch.varies(self)) return op::index_select(batch.stacked(self), dim + 1, index);
  return op::index_select(self, dim, batch.stacked(index).flatten())
      .unflatten(dim, {batch.size(), index.numel()})
      .movedim(dim, 0);
}

}  // namespace

void add_indexing_transform_rules() {
  op::gather.add_tangent_rule(kLinear<op::gather>);
  op::gather.add_batch_rule(batched_gather);
  op::index_select.add_batch_rule(batched_index_select).add_tangent_rule(kLinear<op::index_select>);
  add_scatter_rules<op::scatter>();
  add_scatter_rules<op::scatter_add>();
}

}  // namespace tenon
