#pragma once

#include <cstdint>

#include "tenon/device.h"

namespace tenon {

/// What a device's caching allocator holds, in bytes.
struct MemoryStats {
  int64_t live_bytes = 0;    ///< in use by tensors
  int64_t cached_bytes = 0;  ///< freed, and kept for reuse
  int64_t peak_bytes = 0;    ///< the maximum of `live_bytes` since the last reset
};

/// Returns the allocator's statistics, which are all zero for a device without a caching allocator.
MemoryStats memory_stats(Device device = kCPU);

/// Resets `peak_bytes` to the current `live_bytes`.
void reset_peak_memory_stats(Device device = kCPU);

/// Returns the cached memory to the system.
void empty_cache(Device device = kCPU);

}  // namespace tenon
