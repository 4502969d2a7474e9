// What every kernel needs. nvcc compiles the .cu files for the GPU, and the host's compiler for the tests'
// emulator; only launches, shared memory and unrolling differ.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "arrays.h"
#include "ops/cuda_backend/runtime.h"
#include "tenon/error.h"

#ifdef __CUDACC__
/// Declares `name`, an array in shared memory.
#define TENON_SHARED(Type, name, count) __shared__ __align__(16) Type name[count]

namespace tenon::cuda {
/// The shared memory that the launch asked for. It starts at a multiple of 1,024 bytes.
__device__ inline void* dynamic_shared() {
  extern __shared__ __align__(1024) char bytes[];
  return bytes;
}
}  // namespace tenon::cuda
#else
#include "emulated_device.h"
#endif

namespace tenon::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;
inline constexpr unsigned kEveryLane = ~0U;

TENON_HD constexpr int64_t blocks_for(int64_t count, int64_t per_block) {
  return (count + per_block - 1) / per_block;
}

/// The least power of two that is at least `count`, within bounds that are powers of two.
inline int power_of_two(int64_t count, int least, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint32_t>(std::clamp<int64_t>(count, least, most))));
}

struct Grid {
  int64_t blocks;
  int threads;
  int64_t layers = 1;  // the grid's y
  /// For dynamic_shared. Every GPU from sm_80 on has 99 KiB for a block.
  int shared_bytes = 0;
};

/// A thread for each of `count` items.
inline Grid grid_for(int64_t count) {
  return {blocks_for(count, kBlock), power_of_two(count, kWarp, kBlock)};
}
__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class... Parameters>
void launch(void (*kernel)(Parameters...), Grid grid, const std::type_identity_t<Parameters>&... arguments) {
  TENON_CHECK(
      grid.blocks <= INT32_MAX,
      "the kernel needs {} thread blocks, which is more than a GPU launches at once; use smaller tensors",
      grid.blocks);
  const dim3 blocks(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.layers));
#ifdef __CUDACC__
  if (grid.shared_bytes > 48 << 10) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes),
          "reserving shared memory");
  }
  kernel<<<blocks, grid.threads, grid.shared_bytes, stream()>>>(arguments...);
#else
  emulator::launch(kernel, blocks, grid.threads, grid.shared_bytes, stream(), arguments...);
#endif
  check_launch();
}

/// Calls `body.operator()<T>()` with the type that kernels compute a dtype in.
template <class Body>
void in_widened(Dtype dtype, const Body& body) {
  if (!is_floating_point(dtype)) return body.template operator()<int64_t>();
  dtype == kFloat64 ? body.template operator()<double>() : body.template operator()<float>();
}

/// Calls `body.operator()<S>()` with the type that stores a floating-point dtype.
template <class Body>
void in_stored(Dtype dtype, const Body& body) {
  if (dtype == kFloat16) return body.template operator()<__half>();
  if (dtype == kBFloat16) return body.template operator()<__nv_bfloat16>();
  dtype == kFloat64 ? body.template operator()<double>() : body.template operator()<float>();
}

/// As in_stored, for kernels that compute in float32 only.
template <class Body>
void in_stored_below_double(Dtype dtype, const Body& body) {
  if (dtype == kFloat16) return body.template operator()<__half>();
  dtype == kBFloat16 ? body.template operator()<__nv_bfloat16>() : body.template operator()<float>();
}

template <class Stored>
using Widened = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

template <class To, class From>
__device__ To converted(From value) {
  if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_class_v<From>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return static_cast<To>(static_cast<int64_t>(value));  // wraps where a direct cast would saturate
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

/// Neighbouring elements that one instruction loads or stores. Their address is a multiple of their size.
template <class T, int kCount>
struct alignas(std::min<size_t>(sizeof(T) * kCount, 16)) Items {
  T at[kCount];
};

// clang-format off
#define TENON_FOR_EACH_STORED_TYPE(X) \
  X(kBool, bool) X(kUInt8, uint8_t) X(kInt8, int8_t) X(kInt16, int16_t) X(kInt32, int32_t) X(kInt64, int64_t) \
  X(kFloat16, __half) X(kBFloat16, __nv_bfloat16) X(kFloat32, float) X(kFloat64, double)
// clang-format on

template <class To, class From, int kCount>
__device__ Items<To, kCount> converted_items(Items<From, kCount> from) {
  Items<To, kCount> to;
  for (int i = 0; i < kCount; ++i) to.at[i] = converted<To>(from.at[i]);
  return to;
}

// Every thread of a kernel takes the same case, so these switches cost little beside the memory.
template <class T, int kCount>
__device__ Items<T, kCount> load_items(Array from, int64_t offset) {
  switch (from.dtype) {
#define TENON_LOAD(dtype, Stored) \
  case dtype:                     \
    return converted_items<T>(    \
        *reinterpret_cast<const Items<Stored, kCount>*>(static_cast<Stored*>(from.data) + offset));
    TENON_FOR_EACH_STORED_TYPE(TENON_LOAD)
#undef TENON_LOAD
  }
  return {};
}

template <class T, int kCount>
__device__ void store_items(Array to, int64_t offset, Items<T, kCount> items) {
  switch (to.dtype) {
#define TENON_STORE(dtype, Stored)                                                      \
  case dtype:                                                                           \
    *reinterpret_cast<Items<Stored, kCount>*>(static_cast<Stored*>(to.data) + offset) = \
        converted_items<Stored>(items);                                                 \
    return;
    TENON_FOR_EACH_STORED_TYPE(TENON_STORE)
#undef TENON_STORE
  }
}

template <class T>
__device__ T load(Array from, int64_t offset) {
  return load_items<T, 1>(from, offset).at[0];
}

template <class T>
__device__ void store(Array to, int64_t offset, T value) {
  store_items<T, 1>(to, offset, {{value}});
}

/// The first report stands until the host has seen it. Of several at once, any one may.
__device__ inline void report(volatile Fault* record, Fault::Kind kind, int64_t value = 0,
                              int64_t limit = 0) {
  if (record->kind != Fault::None) return;
  record->value = value;
  record->limit = limit;
  __threadfence_system();
  record->kind = kind;
}

/// The value of the lane whose number differs from this one's in the bits of `distance`.
template <class T>
__device__ T from_lane_at(int distance, T value) {
  return __shfl_xor_sync(kEveryLane, value, distance);
}
template <class T, int kCount>
__device__ Items<T, kCount> from_lane_at(int distance, Items<T, kCount> items) {
  for (T& item : items.at) item = from_lane_at(distance, item);
  return items;
}

/// Combines one value from each thread of a block of whole warps, in a fixed order, and gives every thread
/// the result. `combine` is commutative.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = combine(value, from_lane_at(distance, value));
  if (blockDim.x == kWarp) return value;
  TENON_SHARED(T, by_warp, kWarp);
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = by_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, by_warp[warp]);
  return value;
}

/// Several sums at once, for the barriers of one.
template <int kCount>
__device__ Items<float, kCount> block_sums(Items<float, kCount> values) {
  using Sums = Items<float, kCount>;
  return block_reduce(values, [](Sums a, Sums b) {
    for (int i = 0; i < kCount; ++i) a.at[i] += b.at[i];
    return a;
  });
}

/// Values whose squares have overflowed are measured again after multiplying them by this.
template <class T>
inline constexpr T kShrinking = static_cast<T>(std::is_same_v<T, double> ? 0x1p-600 : 0x1p-80);

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, [](T a, T b) { return a + b; });
}

}  // namespace tenon::cuda
