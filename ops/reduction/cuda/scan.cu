// Running sums and products, in doubles as on the CPU. A block takes a piece of a line, a stretch at a time.
//
// Each thread scans eight neighbours by itself, so an element costs about six float64 instructions. That is
// few enough for a card that runs them at 1/64 of the float32 rate to keep up with its memory.

#include "launchers.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda {
namespace {

constexpr int kRun = 8;
// On one multiprocessor. Left to itself, the compiler spills registers to fit more.
[[maybe_unused]] constexpr int kResidentBlocks = 3;

// Each way of combining has the type of the elements, and a type for what several of them come to.
template <class T, bool kMultiplies>
struct Plain {
  using Element = T;
  using Total = T;
  static constexpr T kNeutral = kMultiplies ? 1 : 0;

  __device__ static T total_of(T element) { return element; }
  __device__ static T element_of(T total) { return total; }
  __device__ static T combine(T a, T b) { return kMultiplies ? a * b : a + b; }
};

// The product of a stretch of a line can overflow though no running product does, as after a 0. So its power
// of two is kept apart.
struct ScaledProduct {
  using Element = double;
  struct Total {
    double fraction;
    int64_t exponent;
  };
  static constexpr double kNeutral = 1;

  __device__ static Total total_of(double element, int64_t exponent = 0) {
    int own_exponent = 0;
    const double fraction = std::frexp(element, &own_exponent);
    return {fraction, exponent + own_exponent};
  }
  __device__ static double element_of(Total total) {
    return std::ldexp(total.fraction, static_cast<int>(std::clamp<int64_t>(total.exponent, -4096, 4096)));
  }
  __device__ static Total combine(Total a, Total b) {
    return total_of(a.fraction * b.fraction, a.exponent + b.exponent);
  }
};

template <class T>
__device__ T from_earlier_lane(T value, unsigned distance) {
  return __shfl_up_sync(kEveryLane, value, distance);
}
__device__ ScaledProduct::Total from_earlier_lane(ScaledProduct::Total total, unsigned distance) {
  return {from_earlier_lane(total.fraction, distance), from_earlier_lane(total.exponent, distance)};
}

// One operand's part of a line.
struct Piece {
  Array array;
  int64_t start;
  int64_t step;
  int64_t end;

  __device__ Piece(const Scan& job, int operand)
      : array(operand == 0 ? job.out : job.input),
        start(job.lines.starts[blockIdx.x][operand]),
        step(job.lines.steps[operand]),
        end(std::min(job.lines.length, (blockIdx.y + 1) * job.piece_length)) {}

  __device__ bool is_one_access(int64_t j) const {
    const auto size = static_cast<unsigned>(element_size(array.dtype));
    return step == 1 && j + kRun <= end &&
           (reinterpret_cast<uintptr_t>(array.data) + (start + j) * size) % 16 == 0;
  }

  template <class T>
  __device__ Items<T, kRun> read(int64_t j, T beyond_end) const {
    if (is_one_access(j)) return load_items<T, kRun>(array, start + j);
    Items<T, kRun> run;
    TENON_UNROLLED
    for (int i = 0; i < kRun; ++i)
      run.at[i] = j + i < end ? load<T>(array, start + (j + i) * step) : beyond_end;
    return run;
  }

  template <class T>
  __device__ void write(int64_t j, Items<T, kRun> run) const {
    if (is_one_access(j)) return store_items(array, start + j, run);
    TENON_UNROLLED
    for (int i = 0; i < kRun; ++i) {
      if (j + i < end) store(array, start + (j + i) * step, run.at[i]);
    }
  }
};

template <class T>
__device__ T* piece_totals(const Scan& job) {
  return static_cast<T*>(job.piece_totals) + int64_t{blockIdx.x} * gridDim.y;
}

// Gives each thread what comes before its value, and moves `carried` past the block's.
template <class Way, class Total>
__device__ Total scan_block(Total value, Total& carried) {
  TENON_SHARED(Total, by_warp, kBlock / kWarp);
  const unsigned lane = threadIdx.x % kWarp;
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const Total earlier = from_earlier_lane(value, distance);
    if (lane >= distance) value = Way::combine(earlier, value);
  }
  __syncthreads();  // an earlier call may still be reading
  if (lane == kWarp - 1) by_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  Total before = from_earlier_lane(value, 1);
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
    if (warp == threadIdx.x / kWarp) before = lane == 0 ? carried : Way::combine(carried, before);
    carried = Way::combine(carried, by_warp[warp]);
  }
  return before;
}

// With kTotalsOnly, it writes the total of each piece. Otherwise it starts from those of the earlier pieces.
template <class Way, bool kTotalsOnly>
__global__ void __launch_bounds__(kBlock, kResidentBlocks) scan(const __grid_constant__ Scan job) {
  using Total = Way::Total;
  const Piece out(job, 0);
  const Piece input(job, 1);
  const Total neutral = Way::total_of(Way::kNeutral);
  Total carried = neutral;
  for (unsigned first = 0; !kTotalsOnly && first < blockIdx.y; first += blockDim.x) {
    const unsigned piece = first + threadIdx.x;
    scan_block<Way>(piece < blockIdx.y ? piece_totals<Total>(job)[piece] : neutral, carried);
  }
  for (int64_t first = blockIdx.y * job.piece_length; first < input.end;
       first += int64_t{blockDim.x} * kRun) {
    const int64_t j = first + int64_t{threadIdx.x} * kRun;
    auto run = input.read(j, Way::kNeutral);
    Total totals[kRun] = {Way::total_of(run.at[0])};
    TENON_UNROLLED
    for (int i = 1; i < kRun; ++i) totals[i] = Way::combine(totals[i - 1], Way::total_of(run.at[i]));
    const Total before = scan_block<Way>(totals[kRun - 1], carried);
    TENON_UNROLLED
    for (int i = 0; i < kRun; ++i) run.at[i] = Way::element_of(Way::combine(before, totals[i]));
    if (!kTotalsOnly) out.write(j, run);
  }
  if (kTotalsOnly && threadIdx.x == 0) piece_totals<Total>(job)[blockIdx.y] = carried;
}

// A thread for each line, where the lines are short or lie side by side in memory.
template <class Way>
__global__ void __launch_bounds__(kBlock) scan_by_thread(const __grid_constant__ Scan job) {
  if (thread_number() >= job.lines.starts.count) return;
  const Offsets at = job.lines.starts[thread_number()];
  auto total = Way::total_of(Way::kNeutral);
  for (int64_t j = 0; j < job.lines.length; ++j) {
    total = Way::combine(
        total, Way::total_of(load<typename Way::Element>(job.input, at[1] + j * job.lines.steps[1])));
    store(job.out, at[0] + j * job.lines.steps[0], Way::element_of(total));
  }
}

template <class Way>
void launch_with(const Scan& job) {
  const Lines& lines = job.lines;
  if (lines.suit_a_thread_each()) return launch(scan_by_thread<Way>, grid_for(lines.starts.count), job);
  const Grid grid{lines.starts.count, power_of_two(blocks_for(lines.length, kRun), kWarp, kBlock),
                  blocks_for(lines.length, job.piece_length)};
  if (grid.layers > 1) launch(scan<Way, true>, grid, job);
  launch(scan<Way, false>, grid, job);
}

}  // namespace

void launch_scan(const Scan& job) {
  if (is_floating_point(job.out.dtype))
    return job.multiplies ? launch_with<ScaledProduct>(job) : launch_with<Plain<double, false>>(job);
  job.multiplies ? launch_with<Plain<int64_t, true>>(job) : launch_with<Plain<int64_t, false>>(job);
}

}  // namespace tenon::cuda
