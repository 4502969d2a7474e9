#include <algorithm>

#include "launchers.h"
#include "ops/indexing/few_elements.h"
#include "ops/indexing/ops.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

void gather_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index) {
  if (out.numel() == 0) return;
  // As for an embedding: whole rows, long enough to be worth a warp.
  if (out.dim() == 2 && wrap_dim(dim, 2) == 0 && index.stride(1) == 0 && self.stride(1) == 1 &&
      out.is_contiguous() && out.size(1) >= 32) {
    return launch_row_gather({matrix_of(out), matrix_of(self.narrow(1, 0, out.size(1))), array_of(index),
                              index.stride(0), fault_record()});
  }
  DimVector across = strides_or_zero(self);
  const int64_t step = std::exchange(across[wrap_dim(dim, self.dim())], 0);
  const Walk walk = walk_of(sizes_or_one(out), {strides_or_zero(out), across, strides_or_zero(index)});
  launch_gather(
      {walk, array_of(out), array_of(self), array_of(index), length_of(self, dim), step, fault_record()});
}

Tensor order_of(const Tensor& index, int64_t dim) {
  return without_repeats(index, dim).argsort(dim).expand_as(index);
}

template <Scatter::Kind kKind>
void scatter_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  if (!out.is_same(self)) detail::copy_elements(out, self);
  if (index.numel() == 0) return;
  const bool any_order = kKind == Scatter::Add && out.dtype() == kInt64;
  const Tensor order = length_of(index, dim) > 1 && !any_order ? order_of(index, dim) : Tensor();
  launch_scatter({kKind, lines_of(index.sizes(), dim, {src, out, index, order.defined() ? order : index}),
                  array_of(src), array_of(out), array_of(index), pointer_to<int64_t>(order),
                  length_of(self, dim), fault_record()});
}

template <Scatter::Kind kKind>
void scatter_extreme_kernel(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                            const Tensor& src, bool include_self) {
  scatter_kernel<kKind>(out, include_self ? self : self.scatter(dim, index, src), dim, index, src);
}

void embedding_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& indices, int64_t /*rows*/,
                               int64_t padding_idx, bool scale_grad_by_freq) {
  detail::fill_elements(out, 0);
  if (indices.numel() == 0) return;
  const Tensor terms = with_dense_rows(grad);
  const auto [sorted, order] = indices.to(kInt64).sort();
  const Tensor partial_sums = grad.new_empty(
      {detail::ceil_div(grad.size(0), EmbeddingGrad::kSegment), grad.size(1)}, detail::widened(grad.dtype()));
  launch_embedding_grad({matrix_of(out), matrix_of(terms), matrix_of(partial_sums),
                         pointer_to<int64_t>(sorted), pointer_to<int64_t>(order), padding_idx,
                         scale_grad_by_freq, fault_record()});
}

}  // namespace

void add_indexing_kernels() {
  add_kernel<gather_kernel>(op::gather);
  add_kernel<scatter_kernel<Scatter::Overwrite>>(op::scatter);
  add_kernel<scatter_kernel<Scatter::Add>>(op::scatter_add);
  add_kernel<scatter_extreme_kernel<Scatter::Maximum>>(op::scatter_max);
  add_kernel<scatter_extreme_kernel<Scatter::Minimum>>(op::scatter_min);
  add_kernel<embedding_backward_kernel>(op::embedding_backward, kFloatingDtypes);
}

}  // namespace tenon::cuda
