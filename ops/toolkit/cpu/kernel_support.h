// What most CPU kernels need.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/src/cpu/strided_loop.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "core/src/tensor/visit_dtype.h"
#include "ops/support/handles.h"
#include "ops/support/staging.h"
#include "tenon/parallel.h"

namespace tenon::cpu {

using detail::ceil_div;
using detail::kTaskElements;
using detail::parallel_tasks;
using detail::round_up;

/// The dtypes that a float32 kernel accepts; 16-bit inputs are converted to float32 first. Other dtypes use
/// the operator's reference implementation.
inline constexpr DtypeSet kComputedInFloat32{kFloat16, kBFloat16, kFloat32};

/// The first element of a tensor whose dtype the dispatcher has matched; null for an absent tensor.
template <class T = float>
T* elements(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<T*>(detail::host_bytes(tensor)) : nullptr;
}

/// Working memory for the task that this thread is running. It is valid until the thread asks again.
float* task_scratch(int64_t floats);

/// Repeats the first `period_bytes` of `buffer` until it holds `size_bytes`.
inline void repeat_start(char* buffer, int64_t period_bytes, int64_t size_bytes) {
  for (int64_t done = period_bytes; done < size_bytes; done *= 2) {
    std::memcpy(buffer + done, buffer, std::min(done, size_bytes - done));
  }
}

/// Sets `total` to the sum of the rows of a contiguous float32 matrix, added in order.
void add_rows(float* total, const Tensor& rows);

}  // namespace tenon::cpu
