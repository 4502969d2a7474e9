// For kernels that give each warp a task of its own, and keep its values in registers.
#pragma once

#include <cstring>
#include <numbers>

#include "device.cuh"

#ifdef __CUDACC__
namespace tenon::cuda {

/// In two instructions. The relative error is near 2^-22 (1 + |x|), and a denormal result is 0.
__device__ inline float fast_exp(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * std::numbers::log2e_v<float>));
  return power;
}

}  // namespace tenon::cuda
#else
#include "emulated_warp.h"
#endif

namespace tenon::cuda {

__device__ inline int lane_number() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int64_t warp_number() { return thread_number() / kWarp; }

/// A warp for each of `count` tasks.
inline Grid warps_for(int64_t count) { return grid_for(count * kWarp); }

/// The sum over each run of kLanes lanes, given to all of them.
template <int kLanes = kWarp, class T>
__device__ T sum_of_lanes(T value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kEveryLane, value, distance);
  return value;
}

/// std::bit_cast, which refuses the pairs of 16-bit floats.
template <class To, class From>
__device__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

/// What to take from scores before exp: the largest, or 0 if all are -inf, since -inf - -inf is NaN.
__device__ inline float shift_for(float largest) { return largest == -INFINITY ? 0 : largest; }

}  // namespace tenon::cuda
