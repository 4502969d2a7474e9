// The jobs of a Mixture of Experts, in the manner of launchers.h. The operators are in moe_ops.h.
#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/matrix.h"

namespace tenon::cuda {

/// Each expert is a bin, and one more takes the dropped slots.
struct ExpertSort {
  const int64_t* ids;
  int64_t slots;
  int64_t experts;
  /// The slots that one warp counts.
  int64_t piece_length;
  int64_t pieces;
  /// Working memory of [bins, pieces] and of [bins].
  int64_t* piece_starts;
  int64_t* bin_starts;
  int64_t* order;
  int64_t* slot_rows;
  int64_t* counts;
  Fault* fault;
};
void launch_expert_sort(const ExpertSort& job);

/// Moves between tokens and their rows. Any size may be 0, but there is at least one token or row.
struct Permutation {
  Matrix tokens;
  Matrix rows;
  const int64_t* row_slots;
  const int64_t* slot_rows;
  int64_t choices;
  Fault* fault;
  /// Both are contiguous [tokens, choices]. The first has the rows' widened dtype.
  Array probs = {};
  Array probs_grad = {};
  /// In the backward of unpermute, what the forward read. `tokens` and `rows` are then gradients.
  Matrix saved_rows = {};
};
void launch_permute(const Permutation& job);
void launch_unpermute(const Permutation& job);
void launch_unpermute_backward(const Permutation& job);

/// For each expert, the sum over its rows of the outer product of a row of `left` and one of `right`. They
/// are 16-bit floats, and each of their rows begins and ends at a multiple of 16 bytes.
struct GroupedOuter {
  /// Contiguous [experts, left.width, right.width].
  Array out;
  Matrix left;
  Matrix right;
  /// Where each expert's rows start, and last their end.
  const int64_t* offsets;
  int64_t experts;
};
void launch_grouped_outer(const GroupedOuter& job);

struct SwiGlu {
  Matrix gate;
  Matrix up;
  /// The forward's result, or in the backward the gate's gradient.
  Matrix out;
  /// Present in the backward.
  Matrix grad = {};
  Matrix up_grad = {};
};
void launch_swiglu(const SwiGlu& job);

}  // namespace tenon::cuda
