// Sums, products and extremes over any dimensions, with any strides. Some threads of a block share each
// output, and meet in a tree whose shape depends on the sizes alone.

#include "device.cuh"
#include "launchers.h"

namespace tenon::cuda {
namespace {

template <class T, bool kMultiplies>
struct Total {
  T value;

  __device__ static Total nothing() { return {kMultiplies ? 1 : 0}; }
  __device__ static Total of(T element, int64_t /*position*/) { return {element}; }
  __device__ void take(Total other, const Reduction& /*job*/) {
    value = kMultiplies ? value * other.value : value + other.value;
  }
  __device__ void write(const Reduction& job, int64_t offset, int64_t /*input_offset*/) const {
    store(job.values, offset, value);
  }
};

// NaN beats every number, and among equals the lowest position wins.
template <class T>
struct Extreme {
  T value;
  int64_t position;

  __device__ static Extreme nothing() { return {0, -1}; }
  __device__ static Extreme of(T element, int64_t position) { return {element, position}; }
  __device__ void take(Extreme other, const Reduction& job) {
    const bool is_nan = value != value;                    // NOLINT(misc-redundant-expression)
    const bool other_is_nan = other.value != other.value;  // NOLINT(misc-redundant-expression)
    const bool ties = other.value == value || (is_nan && other_is_nan);
    const bool beats =
        other_is_nan || (job.kind == Reduction::Maximum ? other.value > value : other.value < value);
    if (other.position >= 0 && (position < 0 || (ties ? other.position < position : beats))) *this = other;
  }
  __device__ void write(const Reduction& job, int64_t offset, int64_t input_offset) const {
    if (job.values.data) store(job.values, offset, value);
    if (job.positions)
      job.positions[offset] = job.input_positions ? job.input_positions[input_offset + position] : position;
  }
};

// `sharing` threads work on each output. They are neighbours if `adjacent`, and else a row of outputs apart.
template <class T, class Result>
__global__ void __launch_bounds__(kBlock)
    reduce(const __grid_constant__ Reduction job, int sharing, bool adjacent) {
  const int thread = static_cast<int>(threadIdx.x);
  const int outputs = static_cast<int>(blockDim.x) / sharing;
  const int share = adjacent ? thread % sharing : thread / outputs;
  const int64_t output = int64_t{blockIdx.x} * outputs + (adjacent ? thread / sharing : thread % outputs);
  const bool exists = output < job.kept.count;
  const Offsets at = job.kept[exists ? output : 0];
  const int64_t piece_length = blocks_for(job.reduced.count, job.pieces);
  const int64_t end = exists ? std::min(job.reduced.count, (blockIdx.y + 1) * piece_length) : 0;

  Result result = Result::nothing();
  for (int64_t i = blockIdx.y * piece_length + share; i < end; i += sharing) {
    result.take(Result::of(load<T>(job.input, at[0] + job.reduced[i][0]), i), job);
  }
  TENON_SHARED(Result, results, kBlock);
  for (int distance = sharing / 2; distance > 0; distance /= 2) {
    if (share >= distance && share < 2 * distance) results[thread] = result;
    __syncthreads();
    if (share < distance) result.take(results[thread + (adjacent ? distance : distance * outputs)], job);
  }
  if (exists && share == 0) result.write(job, at[1] + blockIdx.y, at[0]);
}

}  // namespace

void launch_reduction(const Reduction& job) {
  // Neighbouring threads read neighbouring memory.
  const bool adjacent = job.kept.count == 1 || job.reduced.strides[0][0] < job.kept.strides[0][0];
  const int most = adjacent ? kBlock : kBlock / power_of_two(job.kept.count, 1, kWarp);
  const int sharing = power_of_two(blocks_for(job.reduced.count, 4 * job.pieces), 1, most);
  const int threads = power_of_two(job.kept.count * sharing, kWarp, kBlock);
  const Grid grid{blocks_for(job.kept.count, threads / sharing), threads, job.pieces};
  in_widened(job.input.dtype, [&]<class T>() {
    auto* kernel = reduce<T, Extreme<T>>;
    if (job.kind == Reduction::Sum) kernel = reduce<T, Total<T, false>>;
    if (job.kind == Reduction::Product) kernel = reduce<T, Total<T, true>>;
    launch(kernel, grid, job, sharing, adjacent);
  });
}

}  // namespace tenon::cuda
