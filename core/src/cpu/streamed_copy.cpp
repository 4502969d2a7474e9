// Copies that write past the cache.

#include <cstring>

#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/streamed_copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void stream_lines(uint8_t* to, const uint8_t* from, int64_t size_bytes) {
  const hn::ScalableTag<uint8_t> tag;
  if (hn::MaxLanes(tag) == 1) return static_cast<void>(std::memcpy(to, from, size_bytes));
  for (int64_t i = 0; i < size_bytes; i += static_cast<int64_t>(hn::MaxLanes(tag)))
    hn::Stream(hn::LoadU(tag, from + i), tag, to + i);
}

}  // namespace tenon::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::detail {
namespace {

HWY_EXPORT(stream_lines);

}  // namespace

void copy_bytes(void* to, const void* from, int64_t size_bytes, bool streamed) {
  if (!streamed || !covers_whole_lines(to, size_bytes))
    return static_cast<void>(std::memcpy(to, from, size_bytes));
  HWY_DYNAMIC_DISPATCH(stream_lines)(static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from),
                                     size_bytes);
}

void finish_streaming() { hwy::FlushStream(); }

}  // namespace tenon::detail
#endif
