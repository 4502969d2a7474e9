#include <algorithm>

#include "ops/cuda_backend/kernel_families.h"
#include "ops/toolkit/cuda/launchers.h"
#include "ops/toolkit/cuda/row_launchers.h"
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

void nonzero_kernel(Tensor& out, const Tensor& self) {
  if (self.numel() == 0) return;
  if (self.dim() > Walk::kMaxRank) {
    out = op::nonzero.entry().call_reference({self})[0];
    return;
  }
  const Tensor mask = contiguous(self, kBool);
  const Tensor counts = out.new_empty({detail::ceil_div(mask.numel(), Nonzero::kPiece)});
  Nonzero job{pointer_to<bool>(mask), mask.numel(), pointer_to<int64_t>(counts)};
  launch_nonzero(job);
  const Tensor running_counts = counts.cumsum(0);
  out = out.new_empty({running_counts[-1].item<int64_t>(), self.dim()});
  if (out.numel() == 0) return;
  job.counts = pointer_to<int64_t>(running_counts);
  job.out = pointer_to<int64_t>(out);
  job.rank = static_cast<int>(self.dim());
  std::ranges::copy(self.sizes(), job.sizes);
  launch_nonzero(job);
}

// An expanded index is sorted once, not once for each repeat.
Tensor order_of(const Tensor& index, int64_t dim) {
  Tensor distinct = index;
  for (int64_t d = 0; d < index.dim(); ++d) {
    if (d != wrap_dim(dim, index.dim()) && index.stride(d) == 0) distinct = distinct.narrow(d, 0, 1);
  }
  return distinct.argsort(dim).expand_as(index);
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

void nll_terms_kernel(op::TensorPair& out, const Tensor& input, const Tensor& target,
                      const OptionalTensor& weight, int64_t ignore_index) {
  if (target.numel() == 0) return;
  const Tensor labels = target.contiguous();
  const Tensor class_weights = weight.defined() ? weight.contiguous() : Tensor();
  launch_class_terms({array_of(std::get<0>(out)), array_of(std::get<1>(out)), array_of(input),
                      input.stride(0), input.stride(1), pointer_to<int64_t>(labels), array_of(class_weights),
                      input.size(0), input.size(1), ignore_index, fault_record()});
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
  add_kernel<nonzero_kernel>(op::nonzero);
  add_kernel<scatter_kernel<Scatter::Overwrite>>(op::scatter);
  add_kernel<scatter_kernel<Scatter::Add>>(op::scatter_add);
  add_kernel<scatter_extreme_kernel<Scatter::Maximum>>(op::scatter_max);
  add_kernel<scatter_extreme_kernel<Scatter::Minimum>>(op::scatter_min);
  add_kernel<embedding_backward_kernel>(op::embedding_backward, kFloatingDtypes);
  add_kernel<nll_terms_kernel>(op::nll_terms, kFloatingDtypes);
}

}  // namespace tenon::cuda
