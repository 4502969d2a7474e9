// Contiguous runs between float32 and the 16-bit floats, which every kernel on those dtypes goes through.

#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/convert_halves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::HWY_NAMESPACE {

// Highway's own conversions are exact only where the CPU does them. The compiler vectorises bfloat16's loops.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
#define TENON_CONVERTS_HALVES 1
namespace hn = hwy::HWY_NAMESPACE;
#else
#define TENON_CONVERTS_HALVES 0
#endif

void from_half(float* to, const Half* from, int64_t count) {
  int64_t i = 0;
#if TENON_CONVERTS_HALVES
  constexpr hn::ScalableTag<float> kFloats;
  constexpr int64_t kLanes = hn::MaxLanes(kFloats);
  for (; i + kLanes <= count; i += kLanes) {
    const auto halves = hn::LoadU(hn::Rebind<hwy::float16_t, decltype(kFloats)>(),
                                  reinterpret_cast<const hwy::float16_t*>(from + i));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, to + i);
  }
#endif
  for (; i < count; ++i) to[i] = from[i];
}

void to_half(Half* to, const float* from, int64_t count) {
  int64_t i = 0;
#if TENON_CONVERTS_HALVES
  constexpr hn::ScalableTag<float> kFloats;
  constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
  constexpr int64_t kLanes = hn::MaxLanes(kFloats);
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kHalves, hn::LoadU(kFloats, from + i)), kHalves,
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
#endif
  for (; i < count; ++i) to[i] = from[i];
}

#undef TENON_CONVERTS_HALVES

void from_bfloat16(float* to, const BFloat16* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

void to_bfloat16(BFloat16* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

}  // namespace tenon::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::detail {

HWY_EXPORT(from_half);
HWY_EXPORT(to_half);
HWY_EXPORT(from_bfloat16);
HWY_EXPORT(to_bfloat16);

void convert_contiguous(float* to, const Half* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(from_half)(to, from, count);
}
void convert_contiguous(Half* to, const float* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(to_half)(to, from, count);
}
void convert_contiguous(float* to, const BFloat16* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(from_bfloat16)(to, from, count);
}
void convert_contiguous(BFloat16* to, const float* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(to_bfloat16)(to, from, count);
}

}  // namespace tenon::detail
#endif
