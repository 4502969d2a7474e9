// Reading and writing at the positions that an index names. An index out of range is reported and skipped.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

__device__ int64_t index_at(Array index, int64_t offset) {
  return index.dtype == kInt64 ? static_cast<const int64_t*>(index.data)[offset]
                               : static_cast<const int32_t*>(index.data)[offset];
}

// It only moves bits, so one kernel serves all dtypes of a size.
template <class Bits>
__global__ void gather(const __grid_constant__ Gather job) {
  if (thread_number() >= job.walk.count) return;
  const Offsets at = job.walk[thread_number()];
  const int64_t index = index_at(job.index, at[2]);
  const bool in_range = index >= 0 && index < job.limit;
  if (!in_range) report(job.fault, Fault::IndexOutOfRange, index, job.limit);
  static_cast<Bits*>(job.out.data)[at[0]] =
      in_range ? static_cast<const Bits*>(job.source.data)[at[1] + index * job.step] : 0;
}

__global__ void gather_rows(const __grid_constant__ RowGather job) {
  const int64_t row = warp_number();
  if (row >= job.out.rows) return;
  const int64_t index = index_at(job.index, row * job.index_step);
  if (index >= 0 && index < job.source.rows) return Bytes(job.out, row).copy_from({job.source, index});
  report(job.fault, Fault::IndexOutOfRange, index, job.source.rows);
  Bytes(job.out, row).clear();
}

// Integers have the same sum in any order.
__global__ void add_unordered(const __grid_constant__ Scatter job) {
  const Lines& lines = job.lines;
  if (thread_number() >= lines.starts.count * lines.length) return;
  const Offsets at = lines.starts[thread_number() / lines.length];
  const int64_t j = thread_number() % lines.length;
  const int64_t place = index_at(job.index, at[2] + j * lines.steps[2]);
  if (place < 0 || place >= job.limit) return report(job.fault, Fault::IndexOutOfRange, place, job.limit);
  atomicAdd(static_cast<unsigned long long*>(job.target.data) + at[1] + place * lines.steps[1],
            load<int64_t>(job.source, at[0] + j * lines.steps[0]));
}

// In sorted order, the elements that meet in one place form a run. The thread of the run's first element
// combines them all, as the CPU would, so there are no atomics and the bits repeat.
template <class T>
__global__ void scatter(const __grid_constant__ Scatter job) {
  const Lines& lines = job.lines;
  const int64_t thread = thread_number();
  if (thread >= lines.starts.count * lines.length) return;
  const bool along = lines.steps[0] == 1;  // neighbouring threads read neighbouring memory
  const Offsets at = lines.starts[along ? thread / lines.length : thread % lines.starts.count];
  const auto element = [&](int64_t rank) {
    return job.order ? job.order[at[3] + rank * lines.steps[3]] : rank;
  };
  const auto place_of = [&](int64_t rank) {
    return index_at(job.index, at[2] + element(rank) * lines.steps[2]);
  };

  int64_t rank = along ? thread % lines.length : thread / lines.starts.count;
  const int64_t place = place_of(rank);
  if (rank > 0 && place_of(rank - 1) == place) return;
  if (place < 0 || place >= job.limit) return report(job.fault, Fault::IndexOutOfRange, place, job.limit);
  T result = job.kind == Scatter::Overwrite ? 0 : load<T>(job.target, at[1] + place * lines.steps[1]);
  for (; rank < lines.length && place_of(rank) == place; ++rank) {
    const T value = load<T>(job.source, at[0] + element(rank) * lines.steps[0]);
    const bool wins = value != value ||
                      (job.kind == Scatter::Maximum ? value > result
                                                    : value < result);  // NOLINT(misc-redundant-expression)
    if (job.kind == Scatter::Add) {
      result += value;
    } else if (job.kind == Scatter::Overwrite || wins) {
      result = value;
    }
  }
  store(job.target, at[1] + place * lines.steps[1], result);
}

}  // namespace

void launch_gather(const Gather& job) {
  void (*const by_size[])(Gather) = {gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>};
  launch(by_size[std::countr_zero<uint64_t>(element_size(job.out.dtype))], grid_for(job.walk.count), job);
}

void launch_row_gather(const RowGather& job) {
  launch(gather_rows, warps_for(job.out.rows),
         {in_bytes(job.out), in_bytes(job.source), job.index, job.index_step, job.fault});
}

void launch_scatter(const Scatter& job) {
  const Grid grid = grid_for(job.lines.starts.count * job.lines.length);
  if (!job.order && job.lines.length > 1) return launch(add_unordered, grid, job);
  in_widened(job.target.dtype, [&]<class T>() { launch(scatter<T>, grid, job); });
}

}  // namespace tenon::cuda
