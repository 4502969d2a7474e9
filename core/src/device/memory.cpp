#include "caching_allocator.h"
#include "tenon/backend.h"

namespace tenon {
namespace {

detail::CachingAllocator* cache_of(Device device) {
  return detail::backend_of(device.type()).cache(detail::resolve_device(device));
}

}  // namespace

MemoryStats memory_stats(Device device) {
  return cache_of(device) ? cache_of(device)->stats() : MemoryStats();
}

void reset_peak_memory_stats(Device device) {
  if (cache_of(device)) cache_of(device)->reset_peak();
}

void empty_cache(Device device) {
  if (cache_of(device)) cache_of(device)->empty_cache();
}

}  // namespace tenon
