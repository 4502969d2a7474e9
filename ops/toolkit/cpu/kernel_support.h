// What most CPU kernels need.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/src/cpu/strided_copy.h"
#include "core/src/cpu/strided_loop.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "core/src/tensor/visit_dtype.h"
#include "ops/support/handles.h"
#include "ops/support/staging.h"
#include "tenon/parallel.h"

namespace tenon::cpu {

using detail::ceil_div;
using detail::copy_matrix;
using detail::kTaskElements;
using detail::matrix_at;
using detail::MatrixRef;
using detail::parallel_tasks;
using detail::round_up;
using detail::visit_floating;
using detail::visit_real;
using detail::Wide;
using detail::widened;

/// The dtypes of a kernel that computes only in float32. float64 then uses the operator's reference.
inline constexpr DtypeSet kComputedInFloat32{kFloat16, kBFloat16, kFloat32};

/// Calls `body.operator()<T>()` with the C++ type of each floating-point dtype.
template <class Body>
void for_each_floating(const Body& body) {
  for (const Dtype dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) visit_floating(dtype, body);
}

/// The first element of a tensor whose dtype the dispatcher has matched; null for an absent tensor.
template <class T = float>
T* elements(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<T*>(detail::host_bytes(tensor)) : nullptr;
}

/// A thread has one buffer for each of these uses, so that a task can hold them all at once.
enum class Scratch : uint8_t { Work, Inputs, OtherInputs, Outputs, Rounded, Decoded };

/// Working memory for the task that this thread is running. It is valid until the thread asks for that use
/// again.
char* scratch_bytes(int64_t size_bytes, Scratch use = Scratch::Work);
template <class T = float>
T* task_scratch(int64_t count, Scratch use = Scratch::Work) {
  return reinterpret_cast<T*>(scratch_bytes(count * static_cast<int64_t>(sizeof(T)), use));
}

/// The last two dimensions of a tensor, from its first element on.
inline MatrixRef matrix_in(const Tensor& tensor) {
  return {detail::host_bytes(tensor), tensor.dtype(), tensor.stride(-2), tensor.stride(-1)};
}

/// Repeats the first `period_bytes` of `buffer` until it holds `size_bytes`.
inline void repeat_start(char* buffer, int64_t period_bytes, int64_t size_bytes) {
  for (int64_t done = period_bytes; done < size_bytes; done *= 2) {
    std::memcpy(buffer + done, buffer, std::min(done, size_bytes - done));
  }
}

/// Sets `total`, which holds that dtype, to the sum of the rows of a contiguous matrix, added in order. The
/// matrix is float32, float64, int32 or int64.
void add_rows(void* total, Dtype dtype, const Tensor& rows);

}  // namespace tenon::cpu
