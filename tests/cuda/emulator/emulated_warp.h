// The twins of the instructions in warp.cuh, and of the intrinsics that its users call.
#pragma once

#include <cmath>
#include <numbers>
#include <utility>

#include "emulated_device.h"

namespace tenon::cuda {

inline float fast_exp(float x) {
  const float power = std::exp2(x * std::numbers::log2e_v<float>);
  return power < 0x1p-126F ? 0 : power;
}

}  // namespace tenon::cuda

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's
template <class T>
unsigned __match_any_sync(unsigned /*every lane*/, T value) {
  const T* lanes = tenon::cuda::emulator::from_each_lane(value);
  unsigned same = 0;
  for (unsigned lane = 0; lane < 32; ++lane) same |= unsigned{lanes[lane] == value} << lane;
  return same;
}

inline unsigned __ballot_sync(unsigned every_lane, bool vote) {
  const unsigned same = __match_any_sync(every_lane, vote);
  return vote ? same : ~same;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline void __stwb(uint4* to, uint4 value) { *to = value; }
inline float __fmul_rn(float a, float b) { return a * b; }

inline unsigned long long atomicAdd(unsigned long long* sum, unsigned long long term) {
  return std::exchange(*sum, *sum + term);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
