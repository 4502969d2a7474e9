// Tokens to their experts' rows and back, with a block for each token. So a token comes from memory once
// however many experts take it, and each sum has one owner and one order. The blocks after those see to the
// routing.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

__device__ bool is_row(const Permutation& job, int64_t row) { return row >= 0 && row < job.rows.rows; }

// Checks that the two indices are inverses, so that every row is written once. No token writes the padding.
template <class Stored>
__device__ void check_routing(const Permutation& job, bool clears_padding) {
  const int64_t slots = job.tokens.rows * job.choices;
  const int64_t i = thread_number() - job.tokens.rows * blockDim.x;
  const int64_t row = i < slots ? job.slot_rows[i] : -1;
  if (row != -1 && (!is_row(job, row) || job.row_slots[row] != i))
    report(job.fault, Fault::UnmatchedRow, row, i);
  const int64_t slot = is_row(job, i) ? job.row_slots[i] : -1;
  if (slot != -1 && (slot < 0 || slot >= slots || job.slot_rows[slot] != i))
    report(job.fault, Fault::UnmatchedRow, i, slot);
  if (!clears_padding) return;
  for (unsigned padding = __ballot_sync(kEveryLane, is_row(job, i) && slot == -1); padding != 0;
       padding &= padding - 1) {
    Row<Stored>(job.rows, i - lane_number() + __ffs(padding) - 1).clear();
  }
}

// The block's warps take its token's slots in turns.
template <class Body>
__device__ void for_slots_of_warp(const Permutation& job, const Body& body) {
  for (int64_t j = threadIdx.x / kWarp; j < job.choices; j += blockDim.x / kWarp)
    body(blockIdx.x * job.choices + j);
}

__global__ void __launch_bounds__(kBlock) permute(const __grid_constant__ Permutation job) {
  if (blockIdx.x >= job.tokens.rows) return check_routing<uint8_t>(job, true);
  for_slots_of_warp(job, [&](int64_t slot) {
    const int64_t row = job.slot_rows[slot];
    if (is_row(job, row)) Bytes(job.rows, row).copy_from({job.tokens, blockIdx.x});
  });
}

template <class Stored>
__global__ void __launch_bounds__(kBlock) unpermute(const __grid_constant__ Permutation job) {
  using T = Widened<Stored>;
  constexpr int kInFlight = 4;  // one load at a time would not keep the memory busy
  if (blockIdx.x >= job.tokens.rows) return check_routing<Stored>(job, false);
  const Row<Stored> out(job.tokens, blockIdx.x);
  out.for_chunks(threadIdx.x, blockDim.x, [&](int64_t first) {
    typename Row<Stored>::Values sum = {};
    for (int64_t slot = blockIdx.x * job.choices, end = slot + job.choices; slot < end; slot += kInFlight) {
      Chunk terms[kInFlight];
      T weights[kInFlight];
      TENON_UNROLLED
      for (int j = 0; j < kInFlight; ++j) {
        const int64_t row = slot + j < end ? job.slot_rows[slot + j] : -1;
        terms[j] = is_row(job, row) ? Row<Stored>(job.rows, row).chunk_at(first) : Chunk{};
        weights[j] = is_row(job, row) && job.probs.data ? static_cast<const T*>(job.probs.data)[slot + j] : 1;
      }
      TENON_UNROLLED
      for (int j = 0; j < kInFlight; ++j) {
        const auto term = out.values_of(terms[j]);
        for (int i = 0; i < out.kChunk; ++i) sum.at[i] += weights[j] * term.at[i];
      }
    }
    out.set_values(first, sum);
  });
}

template <class Stored>
__global__ void __launch_bounds__(kBlock) unpermute_backward(const __grid_constant__ Permutation job) {
  using T = Widened<Stored>;
  if (blockIdx.x >= job.tokens.rows) return check_routing<Stored>(job, true);
  const Row<Stored> upstream(job.tokens, blockIdx.x);
  for_slots_of_warp(job, [&](int64_t slot) {
    T dot = 0;
    if (const int64_t row = job.slot_rows[slot]; is_row(job, row)) {
      const Row<Stored> out(job.rows, row);
      const Row<Stored> saved(job.saved_rows, row);
      const T weight = static_cast<const T*>(job.probs.data)[slot];
      out.for_chunks(lane_number(), kWarp, [&](int64_t first) {
        const Chunk chunk = saved.chunk_at(first);
        auto grad = upstream.values_at(first);
        const auto value = saved.values_of(chunk);
        for (int i = 0; i < out.kChunk; ++i) {
          dot += grad.at[i] * value.at[i];
          grad.at[i] *= weight;
        }
        out.set_values(first, grad);
      });
      dot = sum_of_lanes(dot);
    }
    if (lane_number() == 0) store(job.probs_grad, slot, dot);
  });
}

Grid grid_of(const Permutation& job, int threads) {
  const int64_t checked = std::max(job.tokens.rows * job.choices, job.rows.rows);
  return {job.tokens.rows + blocks_for(checked, threads), threads};
}

Grid warp_for_each_choice(const Permutation& job) {
  return grid_of(job, kWarp * static_cast<int>(std::clamp<int64_t>(job.choices, 1, kBlock / kWarp)));
}

}  // namespace

void launch_permute(const Permutation& job) {
  Permutation moved = job;
  moved.tokens = in_bytes(job.tokens);
  moved.rows = in_bytes(job.rows);
  launch(permute, warp_for_each_choice(job), moved);
}

void launch_unpermute(const Permutation& job) {
  in_stored(job.rows.array.dtype,
            [&]<class Stored>() { launch(unpermute<Stored>, grid_of(job, threads_for(job.tokens)), job); });
}

void launch_unpermute_backward(const Permutation& job) {
  in_stored(job.rows.array.dtype,
            [&]<class Stored>() { launch(unpermute_backward<Stored>, warp_for_each_choice(job), job); });
}

}  // namespace tenon::cuda
