// Routing, and the moves between tokens and rows. The experts' products are in product_kernels.cpp.

#include "launchers.h"
#include "ops/moe/ops.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

void sort_kernel(op::TensorTriple& out, const Tensor& ids, int64_t experts) {
  const auto& [order, slot_rows, counts] = out;
  if (ids.numel() == 0) return detail::fill_elements(counts, 0);
  const Tensor listed = contiguous(ids, kInt64);
  // A piece has a count for each bin, so with many bins it grows, to keep the counts no more than the slots.
  const int64_t piece_length = detail::round_up(experts + 1, 256);
  const int64_t pieces = detail::ceil_div(ids.numel(), piece_length);
  const Tensor piece_starts = ids.new_empty({experts + 1, pieces});
  const Tensor bin_starts = ids.new_empty({experts + 1});
  launch_expert_sort({pointer_to<int64_t>(listed), ids.numel(), experts, piece_length, pieces,
                      pointer_to<int64_t>(piece_starts), pointer_to<int64_t>(bin_starts),
                      pointer_to<int64_t>(order), pointer_to<int64_t>(slot_rows), pointer_to<int64_t>(counts),
                      fault_record()});
}

struct Moved {
  Tensor tokens;
  Tensor rows;
  Tensor probs = {};
  Tensor probs_grad = {};
  Tensor saved_rows = {};
};

void run(void (*launcher)(const Permutation&), const Tensor& row_slots, const Tensor& slot_rows,
         const Moved& moved) {
  if (moved.tokens.size(0) == 0 && moved.rows.size(0) == 0) return;
  const Tensor slots = contiguous(row_slots, kInt64);
  const Tensor rows = contiguous(slot_rows, kInt64);
  const Tensor probs = contiguous(moved.probs, detail::widened(moved.rows.dtype()));
  launcher({matrix_of(moved.tokens), matrix_of(moved.rows), pointer_to<int64_t>(slots),
            pointer_to<int64_t>(rows), slot_rows.size(1), fault_record(), array_of(probs),
            array_of(moved.probs_grad), moved.saved_rows.defined() ? matrix_of(moved.saved_rows) : Matrix()});
}

void permute_kernel(Tensor& out, const Tensor& tokens, const Tensor& row_slots, const Tensor& slot_rows) {
  run(launch_permute, row_slots, slot_rows, {with_dense_rows(tokens), out});
}

void unpermute_kernel(Tensor& out, const Tensor& rows, const Tensor& row_slots, const Tensor& slot_rows,
                      const OptionalTensor& probs) {
  run(launch_unpermute, row_slots, slot_rows, {out, with_dense_rows(rows), probs});
}

void unpermute_backward_kernel(op::TensorPair& out, const Tensor& grad, const Tensor& rows,
                               const Tensor& row_slots, const Tensor& slot_rows, const Tensor& probs) {
  run(launch_unpermute_backward, row_slots, slot_rows,
      {with_dense_rows(grad), std::get<0>(out), probs, std::get<1>(out), with_dense_rows(rows)});
}

Tensor as_rows(const Tensor& tensor) { return with_dense_rows(tensor.reshape({-1, tensor.size(-1)})); }

std::vector<Tensor> halves_of(const Tensor& first, const Tensor& second = {}) {
  return second.defined() ? std::vector{as_rows(first), as_rows(second)} : as_rows(first).chunk(2, 1);
}

void swiglu_kernel(Tensor& out, const Tensor& gate, const OptionalTensor& up) {
  if (out.numel() == 0) return;
  const std::vector<Tensor> inputs = halves_of(gate, up);
  launch_swiglu({matrix_of(inputs[0]), matrix_of(inputs[1]), matrix_of(as_rows(out))});
}

void swiglu_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  if (out.numel() == 0) return;
  const std::vector<Tensor> inputs = halves_of(gate, up);
  const std::vector<Tensor> gradients = halves_of(out);
  const Tensor upstream = as_rows(grad);
  launch_swiglu({matrix_of(inputs[0]), matrix_of(inputs[1]), matrix_of(gradients[0]), matrix_of(upstream),
                 matrix_of(gradients[1])});
}

}  // namespace

void add_moe_kernels() {
  add_kernel<sort_kernel>(op::moe_sort, kInt64);
  add_kernel<permute_kernel>(op::moe_permute);
  add_kernel<unpermute_kernel>(op::moe_unpermute, kFloatingDtypes);
  add_kernel<unpermute_backward_kernel>(op::moe_unpermute_backward, kFloatingDtypes);
  add_kernel<swiglu_kernel>(op::swiglu, kBelowFloat64);
  add_kernel<swiglu_backward_kernel>(op::swiglu_backward, kBelowFloat64);
}

}  // namespace tenon::cuda
