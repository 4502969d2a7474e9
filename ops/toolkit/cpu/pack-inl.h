// One SIMD register of floats, with the operators of a float. Compiled once for each target.

#if defined(TENON_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PACK_INL_H
#undef TENON_PACK_INL_H
#else
#define TENON_PACK_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

struct Pack {
  hn::Vec<Floats> raw;

  Pack() = default;
  HWY_INLINE Pack(hn::Vec<Floats> lanes) : raw(lanes) {}
  HWY_INLINE explicit Pack(double value) : raw(hn::Set(Floats(), static_cast<float>(value))) {}
  HWY_INLINE explicit Pack(float value) : raw(hn::Set(Floats(), value)) {}
  HWY_INLINE explicit Pack(int value) : Pack(static_cast<float>(value)) {}
};
using Mask = hn::Mask<Floats>;

HWY_INLINE Pack load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(float* to, Pack value) { hn::StoreU(value.raw, Floats(), to); }
// Integers travel in a Pack as floats, so they are exact only up to 2^24.
HWY_INLINE Pack load(const int32_t* from) { return hn::ConvertTo(Floats(), hn::LoadU(Integers(), from)); }
HWY_INLINE void store(int32_t* to, Pack value) { hn::StoreU(hn::NearestInt(value.raw), Integers(), to); }

HWY_INLINE Pack operator+(Pack a, Pack b) { return hn::Add(a.raw, b.raw); }
HWY_INLINE Pack operator-(Pack a, Pack b) { return hn::Sub(a.raw, b.raw); }
HWY_INLINE Pack operator*(Pack a, Pack b) { return hn::Mul(a.raw, b.raw); }
HWY_INLINE Pack operator/(Pack a, Pack b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE Pack operator-(Pack a) { return hn::Neg(a.raw); }
/// a * b + c, with one rounding where the CPU can.
HWY_INLINE Pack fma(Pack a, Pack b, Pack c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE Pack sqrt(Pack a) { return hn::Sqrt(a.raw); }
HWY_INLINE Pack abs(Pack a) { return hn::Abs(a.raw); }

HWY_INLINE Mask operator==(Pack a, Pack b) { return hn::Eq(a.raw, b.raw); }
HWY_INLINE Mask operator<(Pack a, Pack b) { return hn::Lt(a.raw, b.raw); }
HWY_INLINE Mask operator<=(Pack a, Pack b) { return hn::Le(a.raw, b.raw); }
HWY_INLINE Mask operator>(Pack a, Pack b) { return b < a; }
HWY_INLINE Mask operator>=(Pack a, Pack b) { return b <= a; }
HWY_INLINE Mask is_nan(Pack a) { return hn::IsNaN(a.raw); }
HWY_INLINE Mask either(Mask a, Mask b) { return hn::Or(a, b); }
HWY_INLINE Pack select(Mask condition, Pack if_true, Pack if_false) {
  return hn::IfThenElse(condition, if_true.raw, if_false.raw);
}

HWY_INLINE float sum_of_lanes(Pack a) { return hn::GetLane(hn::SumOfLanes(Floats(), a.raw)); }
HWY_INLINE float max_of_lanes(Pack a) { return hn::GetLane(hn::MaxOfLanes(Floats(), a.raw)); }

/// A position in a row at which a whole pack fits.
struct WholePack {
  int64_t index;

  template <class T>
  HWY_INLINE Pack load(const T* row) const {
    return HWY_NAMESPACE::load(row + index);
  }
  template <class T>
  HWY_INLINE void store(T* row, Pack value) const {
    HWY_NAMESPACE::store(row + index, value);
  }
  /// `value`, with `outside` in the lanes past the end of the row.
  HWY_INLINE Pack within_row(Pack value, Pack /*outside*/) const { return value; }
};

/// The end of a row, shorter than a pack. It touches no memory beyond the row.
struct PartialPack {
  int64_t index;
  int64_t count;

#if HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT
  HWY_INLINE Pack load(const float* row) const {
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), row + index);
  }
  HWY_INLINE void store(float* row, Pack value) const {
    hn::BlendedStore(value.raw, hn::FirstN(Floats(), count), Floats(), row + index);
  }
#endif
  // In registers: a vector that is loaded from lanes just stored one by one has to wait for them.
  template <class T>
  HWY_INLINE Pack load(const T* row) const {
    const Pack lane = hn::Iota(Floats(), 0);
    Pack values(0);
    Pack next(0);
    for (int64_t i = 0; i < count; ++i, next = next + Pack(1))
      values = select(lane == next, Pack(row[index + i]), values);
    return values;
  }
  template <class T>
  HWY_INLINE void store(T* row, Pack value) const {
    T lanes[kLanes];
    HWY_NAMESPACE::store(lanes, value);
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < count) row[index + i] = lanes[i];
    }
  }
  HWY_INLINE Pack within_row(Pack value, Pack outside) const {
    return select(hn::FirstN(Floats(), count), value, outside);
  }
};

/// Calls `body(at)` along a row of `count` values. The tail runs the same arithmetic as the rest, so a
/// result never depends on where an element lies.
template <class Body>
HWY_INLINE void for_each_pack(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(WholePack{index});
  if (kLanes > 1 && index < count) body(PartialPack{index, count - index});
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
