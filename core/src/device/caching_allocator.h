#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "tenon/memory.h"

namespace tenon::detail {

/// Keeps freed blocks for reuse: fresh pages cost several times the kernel that first writes them.
/// Sizes round up to one of eight classes per doubling, so shapes that vary from step to step still hit.
class CachingAllocator {
 public:
  /// `acquire` returns null when there is no memory. The cache may grow the total beyond the peak of live
  /// memory by `least_spare_bytes`, or by an eighth if that is more, but never to more than twice that peak.
  CachingAllocator(void* (*acquire)(int64_t size_bytes), void (*release)(void* block),
                   int64_t least_spare_bytes = INT64_MAX)
      : acquire_(acquire), release_(release), least_spare_bytes_(least_spare_bytes) {}

  void* allocate(int64_t size_bytes);
  void deallocate(void* block, int64_t size_bytes) noexcept;
  void empty_cache();
  MemoryStats stats();
  void reset_peak();

  /// Held across fork(), so that the child never inherits it locked.
  std::mutex& mutex() { return mutex_; }

 private:
  struct FreeBlock {
    void* block;
    uint64_t freed_at;
  };
  struct SizeClass {
    int64_t size_bytes = 0;
    std::vector<FreeBlock> free;  // oldest first
    size_t blocks = 0;            // free and live; `free` has room for all, so freeing cannot throw
  };

  SizeClass& class_for(int64_t size_bytes);
  void* acquire_block(SizeClass& size_class);
  void evict_down_to(int64_t cached_bytes);

  void* (*acquire_)(int64_t);
  void (*release_)(void*);
  int64_t least_spare_bytes_;
  std::mutex mutex_;
  std::array<SizeClass, 512> classes_;
  MemoryStats stats_;
  uint64_t clock_ = 0;
};

}  // namespace tenon::detail
