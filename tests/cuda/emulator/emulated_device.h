// What a kernel sees when the host's compiler builds it: thread numbers, barriers, shuffles, shared memory.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <type_traits>

namespace tenon::cuda::emulator {

/// Queues `thread` to run once for each thread of the grid. `pointers` are the arguments that are pointers.
void queue_kernel(dim3 blocks, int threads, cudaStream_t stream, std::initializer_list<const void*> pointers,
                  std::function<void()> thread);

template <class T>
const void* pointer_in(const T& argument) {
  if constexpr (std::is_pointer_v<T>) {
    return argument;
  } else {
    return nullptr;
  }
}

/// What the launch that is running asked for.
inline size_t dynamic_shared_bytes = 0;

template <class... Parameters>
void launch(void (*kernel)(Parameters...), dim3 blocks, int threads, size_t shared_bytes, cudaStream_t stream,
            const std::type_identity_t<Parameters>&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a launch takes at most 4 KiB of arguments");
  queue_kernel(blocks, threads, stream, {pointer_in(arguments)...}, [=] {
    dynamic_shared_bytes = shared_bytes;
    kernel(arguments...);
  });
}

/// Every thread of the block must come to the barrier on the same line.
void barrier(int line);

inline constexpr size_t kMaxExchangeBytes = 48;

/// What each lane passes to the same call, side by side, until the next. Every lane of the warp must come.
const void* exchange(const void* mine, size_t size_bytes);

template <class T>
const T* from_each_lane(const T& mine) {
  static_assert(sizeof(T) <= kMaxExchangeBytes);
  return static_cast<const T*>(exchange(&mine, sizeof(T)));
}

/// The block's array for the declaration at `site`. It starts as all ones, which is NaN. The dynamic one has
/// no site.
void* shared_memory(const void* site, size_t size_bytes);

/// The launch fails unless these are 16 aligned bytes of shared memory.
void check_shared_line(const void* first);

/// The target is NaN until the thread has waited for the copy's group. A null source gives zeros.
void start_copy(void* shared, const void* global);
void close_copy_group();
void wait_for_copies(int pending_groups);

}  // namespace tenon::cuda::emulator

namespace tenon::cuda {
inline void* dynamic_shared() { return emulator::shared_memory(nullptr, emulator::dynamic_shared_bytes); }
}  // namespace tenon::cuda

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's
inline uint3 threadIdx;
inline uint3 blockIdx;
inline uint3 blockDim;
inline uint3 gridDim;

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define __syncthreads() ::tenon::cuda::emulator::barrier(__LINE__)

template <class T>
T __shfl_xor_sync(unsigned /*every lane*/, T value, unsigned lane_mask) {
  return tenon::cuda::emulator::from_each_lane(value)[(threadIdx.x ^ lane_mask) % 32];
}

template <class T>
T __shfl_sync(unsigned /*every lane*/, T value, unsigned source_lane) {
  return tenon::cuda::emulator::from_each_lane(value)[source_lane % 32];
}

template <class T>
T __shfl_up_sync(unsigned /*every lane*/, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return tenon::cuda::emulator::from_each_lane(value)[lane >= distance ? lane - distance : lane];
}

inline void __syncwarp() { tenon::cuda::emulator::from_each_lane(0); }
inline void __threadfence_system() {}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#define TENON_SHARED(Type, name, count) \
  static const char name##_site = 0;    \
  auto* const name =                    \
      static_cast<Type*>(::tenon::cuda::emulator::shared_memory(&name##_site, sizeof(Type) * (count)))
