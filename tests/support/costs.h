// What a piece of work costs, in measures that do not depend on the machine's speed.
#pragma once

#include "checks.h"
#include "core/src/tensor/raw_tensor.h"

namespace tenon::test {

inline constexpr int64_t kKiB = 1024;

/// The most bytes that tensors held at once during `body`, beyond those that they held before.
inline int64_t peak_bytes_of(const std::function<void()>& body) {
  reset_peak_memory_stats();
  const int64_t before = memory_stats().live_bytes;
  body();
  return memory_stats().peak_bytes - before;
}

/// The sizes of all the tensors that `body` made, added up.
inline int64_t bytes_allocated_by(const std::function<void()>& body) {
  const int64_t before = detail::bytes_allocated_by_thread();
  body();
  return detail::bytes_allocated_by_thread() - before;
}

}  // namespace tenon::test
