// The gradient of an embedding. Sorted by index, the terms of one row form a run, which may be long. So the
// terms are cut into segments: a first pass sums the part of a run that continues into each segment, and a
// second adds those sums to the run's beginning. The order of additions follows from the indices alone.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int64_t kSegment = EmbeddingGrad::kSegment;

__device__ int64_t end_of_run(const EmbeddingGrad& job, int64_t start) {
  const int64_t row = job.sorted[start];
  int64_t low = start + 1;
  int64_t high = job.terms.rows;
  if (low == high || job.sorted[low] != row) return low;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    job.sorted[middle] == row ? low = middle + 1 : high = middle;
  }
  return low;
}

// A warp for each segment or, in the second pass, for each term.
template <class Stored>
__global__ void __launch_bounds__(kBlock) sum_runs(const __grid_constant__ EmbeddingGrad job, bool partial) {
  using T = Widened<Stored>;
  const int64_t start = partial ? warp_number() * kSegment : warp_number();
  if (start >= job.terms.rows) return;
  const int64_t row = job.sorted[start];
  if (partial != (start > 0 && job.sorted[start - 1] == row)) return;
  if (row < 0 || row >= job.table.rows) return report(job.fault, Fault::IndexOutOfRange, row, job.table.rows);
  if (row == job.padding_row) return;
  const int64_t end = end_of_run(job, start);
  const int64_t segment = start / kSegment;
  const Row<Stored> out(job.table, row);
  // The grid's layers share the columns.
  out.for_chunks(blockIdx.y * kWarp + lane_number(), int64_t{gridDim.y} * kWarp, [&](int64_t first) {
    typename Row<Stored>::Values sum = {};
    for (int64_t i = start; i < std::min(end, (segment + 1) * kSegment); ++i) {
      const auto term = Row<Stored>(job.terms, job.order[i]).values_at(first);
      for (int j = 0; j < out.kChunk; ++j) sum.at[j] += term.at[j];
    }
    for (int64_t s = partial ? segment : segment + 1; s * kSegment < end; ++s) {
      const Row<T> sums(job.partial_sums, s);
      TENON_UNROLLED
      for (int j = 0; j < out.kChunk; ++j) {
        if (!sums.holds(first + j)) continue;
        partial ? sums.data[first + j] = sum.at[j] : sum.at[j] += sums.data[first + j];
      }
      if (partial) return;
    }
    for (int j = 0; j < out.kChunk; ++j) sum.at[j] /= static_cast<T>(job.averages ? end - start : 1);
    out.set_values(first, sum);
  });
}

}  // namespace

void launch_embedding_grad(const EmbeddingGrad& job) {
  in_stored(job.table.array.dtype, [&]<class Stored>() {
    for (const bool partial : {true, false}) {
      Grid grid = warps_for(partial ? job.partial_sums.rows : job.terms.rows);
      grid.layers = std::clamp<int64_t>(blocks_for(job.table.width, kWarp * Row<Stored>::kChunk), 1, 64);
      launch(sum_runs<Stored>, grid, job, partial);
    }
  });
}

}  // namespace tenon::cuda
