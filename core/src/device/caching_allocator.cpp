#include "caching_allocator.h"

#include <algorithm>
#include <bit>

#include "tenon/error.h"

namespace tenon::detail {
namespace {

constexpr int kSmallestStepLog2 = 6;
constexpr int64_t kAlwaysCachedBytes = int64_t{64} << 20;

}  // namespace

CachingAllocator::SizeClass& CachingAllocator::class_for(int64_t size_bytes) {
  const auto last_byte = static_cast<uint64_t>(size_bytes - 1);
  const int step_log2 = std::max(kSmallestStepLog2, static_cast<int>(std::bit_width(last_byte)) - 4);
  const auto steps = static_cast<int64_t>(last_byte >> step_log2);
  SizeClass& size_class = classes_[int64_t{8} * (step_log2 - kSmallestStepLog2) + steps];
  size_class.size_bytes = (steps + 1) << step_log2;
  return size_class;
}

void* CachingAllocator::allocate(int64_t size_bytes) {
  const std::lock_guard lock(mutex_);
  SizeClass& size_class = class_for(size_bytes);
  void* block = nullptr;
  if (size_class.free.empty()) {
    block = acquire_block(size_class);
    TENON_CHECK(block, "out of memory: asked for {} bytes with {} in use", size_bytes, stats_.live_bytes);
  } else {
    // The newest block is the likeliest to be in the CPU's cache.
    block = size_class.free.back().block;
    size_class.free.pop_back();
    stats_.cached_bytes -= size_class.size_bytes;
  }
  stats_.live_bytes += size_class.size_bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
  return block;
}

void* CachingAllocator::acquire_block(SizeClass& size_class) {
  // However the sizes drift, live and cached memory together exceed the peak by no more than `spare`. A large
  // model's weights make most of its peak, and doubling that would not fit the machine.
  const int64_t live = stats_.live_bytes + size_class.size_bytes;
  const int64_t peak = std::max(stats_.peak_bytes, live);
  const int64_t spare = std::min(peak, std::max(least_spare_bytes_, peak / 8));
  evict_down_to(std::max(kAlwaysCachedBytes, peak + spare - live));
  if (size_class.free.capacity() == size_class.blocks) size_class.free.reserve(2 * size_class.blocks + 4);
  void* block = acquire_(size_class.size_bytes);
  if (!block) {
    evict_down_to(0);
    block = acquire_(size_class.size_bytes);
  }
  if (block) ++size_class.blocks;
  return block;
}

void CachingAllocator::deallocate(void* block, int64_t size_bytes) noexcept {
  const std::lock_guard lock(mutex_);
  SizeClass& size_class = class_for(size_bytes);
  size_class.free.push_back({block, ++clock_});
  stats_.live_bytes -= size_class.size_bytes;
  stats_.cached_bytes += size_class.size_bytes;
}

void CachingAllocator::evict_down_to(int64_t cached_bytes) {
  while (stats_.cached_bytes > cached_bytes) {
    const auto age = [](const SizeClass& c) { return c.free.empty() ? UINT64_MAX : c.free.front().freed_at; };
    SizeClass& oldest = *std::ranges::min_element(classes_, {}, age);
    size_t count = 0;
    for (; count < oldest.free.size() && stats_.cached_bytes > cached_bytes; ++count) {
      release_(oldest.free[count].block);
      stats_.cached_bytes -= oldest.size_bytes;
    }
    oldest.free.erase(oldest.free.begin(), oldest.free.begin() + static_cast<ptrdiff_t>(count));
    oldest.blocks -= count;
  }
}

void CachingAllocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  evict_down_to(0);
}

void CachingAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak_bytes = stats_.live_bytes;
}

MemoryStats CachingAllocator::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace tenon::detail
