// Running sums and products, in doubles as on the CPU. A block takes a line, a stretch at a time.

#include "device.cuh"
#include "launchers.h"

namespace tenon::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock) scan(const __grid_constant__ Scan job) {
  const auto combine = [&](T a, T b) { return job.multiplies ? a * b : a + b; };
  const T neutral = job.multiplies ? 1 : 0;
  const Offsets at = job.lines.starts[blockIdx.x];
  const unsigned lane = threadIdx.x % kWarp;
  TENON_SHARED(T, by_warp, kBlock / kWarp);
  T carried = neutral;
  for (int64_t start = 0; start < job.lines.length; start += blockDim.x) {
    const int64_t j = start + threadIdx.x;
    T value = j < job.lines.length ? load<T>(job.input, at[1] + j * job.lines.steps[1]) : neutral;
    for (unsigned distance = 1; distance < kWarp; distance *= 2) {
      const T earlier = __shfl_up_sync(kEveryLane, value, distance);
      if (lane >= distance) value = combine(earlier, value);
    }
    if (lane == kWarp - 1) by_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
      if (warp == threadIdx.x / kWarp) value = combine(carried, value);
      carried = combine(carried, by_warp[warp]);
    }
    if (j < job.lines.length) store(job.out, at[0] + j * job.lines.steps[0], value);
    __syncthreads();
  }
}

}  // namespace

void launch_scan(const Scan& job) {
  launch(is_floating_point(job.out.dtype) ? scan<double> : scan<int64_t>,
         {job.lines.starts.count, power_of_two(job.lines.length, kWarp, kBlock)}, job);
}

}  // namespace tenon::cuda
