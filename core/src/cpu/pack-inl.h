// One SIMD register of numbers, with the operators of a number. Compiled once for each target.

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

template <class T>
struct PackOf {
  using Value = T;
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  hn::Vec<Tag> raw;

  PackOf() = default;
  HWY_INLINE PackOf(hn::Vec<Tag> lanes) : raw(lanes) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE explicit PackOf(Number value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}
};

/// The pack in which values that are stored as T are computed.
template <class T>
using PackFor = PackOf<Wide<T>>;

using Pack = PackOf<float>;
using Floats = Pack::Tag;
using Integers = hn::RebindToSigned<Floats>;
using Mask = hn::Mask<Floats>;
inline constexpr int64_t kLanes = Pack::kLanes;

// Whether the CPU converts float16 exactly, and has loads and stores that skip lanes.
inline constexpr bool kConvertsHalves = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
inline constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT;

/// A 16-bit value of any dtype that only passes through a register of floats, and keeps all its bits.
struct Bits16 {
  uint16_t bits;
};

/// What Highway loads and stores for a T.
template <class T>
using LaneOf = std::conditional_t<std::is_class_v<T>, uint16_t, T>;

/// From the lanes of stored values T to those of `tag`. Integers in floats are exact only up to 2^24.
template <class T, class Tag>
HWY_INLINE hn::Vec<Tag> widen_lanes(Tag tag, hn::Vec<hn::Rebind<LaneOf<T>, Tag>> stored) {
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return stored;
  } else if constexpr (std::is_same_v<T, Half> && kConvertsHalves) {
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), stored));
  } else if constexpr (std::is_same_v<T, Half>) {
    uint16_t halves[hn::MaxLanes(Tag())];
    float floats[hn::MaxLanes(Tag())];
    hn::StoreU(stored, hn::Rebind<uint16_t, Tag>(), halves);
    for (size_t i = 0; i < std::size(floats); ++i) floats[i] = std::bit_cast<Half>(halves[i]);
    return hn::LoadU(tag, floats);
  } else if constexpr (std::is_class_v<T>) {
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), stored)));
  } else if constexpr (sizeof(T) == sizeof(hn::TFromD<Tag>)) {
    return hn::ConvertTo(tag, stored);
  } else {
    return hn::PromoteTo(tag, stored);
  }
}

/// The other way, rounding as T's own constructor does.
template <class T, class Tag>
HWY_INLINE auto narrow_lanes(Tag /*tag*/, hn::Vec<Tag> values) {
  const hn::Rebind<LaneOf<T>, Tag> stored;
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return values;
  } else if constexpr (std::is_same_v<T, Half> && kConvertsHalves) {
    return hn::BitCast(stored, hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), values));
  } else if constexpr (std::is_same_v<T, Half>) {
    float floats[hn::MaxLanes(Tag())];
    uint16_t halves[hn::MaxLanes(Tag())];
    hn::StoreU(values, Tag(), floats);
    for (size_t i = 0; i < std::size(floats); ++i) halves[i] = Half(floats[i]).bits;
    return hn::LoadU(stored, halves);
  } else if constexpr (std::is_class_v<T>) {
    const hn::RebindToUnsigned<Tag> words;
    auto bits = hn::BitCast(words, values);
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
      bits = hn::IfThenElse(hn::RebindMask(words, hn::Eq(values, values)),
                            hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd), hn::Set(words, 0x7FC00000));
    }
#if HWY_TARGET == HWY_AVX3
    return decltype(hn::Zero(stored)){_mm512_cvtepi32_epi16(hn::ShiftRight<16>(bits).raw)};
#else
    return hn::DemoteTo(stored, hn::BitCast(hn::RebindToSigned<Tag>(), hn::ShiftRight<16>(bits)));
#endif
  } else if constexpr (sizeof(T) == sizeof(hn::TFromD<Tag>)) {
    return hn::NearestInt(values);
  } else {
    return hn::DemoteTo(stored, values);
  }
}

template <class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const T* from) {
  return widen_lanes<T>(tag,
                        hn::LoadU(hn::Rebind<LaneOf<T>, Tag>(), reinterpret_cast<const LaneOf<T>*>(from)));
}
template <class Tag, class T>
HWY_INLINE void store_lanes(Tag tag, T* to, hn::Vec<Tag> values) {
  hn::StoreU(narrow_lanes<T>(tag, values), hn::Rebind<LaneOf<T>, Tag>(), reinterpret_cast<LaneOf<T>*>(to));
}

template <class T>
HWY_INLINE PackFor<T> load(const T* from) {
  return load_lanes(typename PackFor<T>::Tag(), from);
}
template <class T, class Value>
HWY_INLINE void store(T* to, PackOf<Value> values) {
  store_lanes(typename PackOf<Value>::Tag(), to, values.raw);
}

template <class T>
HWY_INLINE PackOf<T> operator*(PackOf<T> a, PackOf<T> b) {
#if HWY_TARGET == HWY_AVX2
  // Highway multiplies 64-bit integers one lane at a time, and the compiler does so in three vector products.
  if constexpr (std::is_same_v<T, int64_t>) return hn::Vec<typename PackOf<T>::Tag>{a.raw.raw * b.raw.raw};
#endif
  return hn::Mul(a.raw, b.raw);
}

// clang-format off
template <class T> HWY_INLINE PackOf<T> operator+(PackOf<T> a, PackOf<T> b) { return hn::Add(a.raw, b.raw); }
template <class T> HWY_INLINE PackOf<T> operator-(PackOf<T> a, PackOf<T> b) { return hn::Sub(a.raw, b.raw); }
template <class T> HWY_INLINE PackOf<T> operator/(PackOf<T> a, PackOf<T> b) { return hn::Div(a.raw, b.raw); }
template <class T> HWY_INLINE PackOf<T> operator-(PackOf<T> a) { return hn::Neg(a.raw); }
template <class T> HWY_INLINE PackOf<T> sqrt(PackOf<T> a) { return hn::Sqrt(a.raw); }
template <class T> HWY_INLINE PackOf<T> abs(PackOf<T> a) { return hn::Abs(a.raw); }
template <class T> HWY_INLINE PackOf<T> floor(PackOf<T> a) { return hn::Floor(a.raw); }
template <class T> HWY_INLINE PackOf<T> nearest_even(PackOf<T> a) { return hn::Round(a.raw); }
template <class T> HWY_INLINE PackOf<T> quotient(PackOf<T> a, PackOf<T> b) { return a / b; }
/// If either is NaN, the result may be either.
template <class T> HWY_INLINE PackOf<T> larger(PackOf<T> a, PackOf<T> b) { return hn::Max(a.raw, b.raw); }

template <class T> HWY_INLINE auto operator==(PackOf<T> a, PackOf<T> b) { return hn::Eq(a.raw, b.raw); }
template <class T> HWY_INLINE auto operator<(PackOf<T> a, PackOf<T> b) { return hn::Lt(a.raw, b.raw); }
template <class T> HWY_INLINE auto operator<=(PackOf<T> a, PackOf<T> b) { return hn::Le(a.raw, b.raw); }
template <class T> HWY_INLINE auto operator>(PackOf<T> a, PackOf<T> b) { return b < a; }
template <class T> HWY_INLINE auto operator>=(PackOf<T> a, PackOf<T> b) { return b <= a; }
template <class T> HWY_INLINE auto is_nan(PackOf<T> a) { return hn::IsNaN(a.raw); }
template <class Condition> HWY_INLINE Condition either(Condition a, Condition b) { return hn::Or(a, b); }
// clang-format on

/// a * b + c, with one rounding where the CPU can.
template <class T>
HWY_INLINE PackOf<T> fma(PackOf<T> a, PackOf<T> b, PackOf<T> c) {
  if constexpr (std::is_integral_v<T>) {
    return a * b + c;
  } else {
    return hn::MulAdd(a.raw, b.raw, c.raw);
  }
}

template <class T>
HWY_INLINE PackOf<T> select(hn::Mask<hn::ScalableTag<T>> condition, PackOf<T> if_true, PackOf<T> if_false) {
  return hn::IfThenElse(condition, if_true.raw, if_false.raw);
}

template <class T>
HWY_INLINE T sum_of_lanes(PackOf<T> a) {
  return hn::GetLane(hn::SumOfLanes(typename PackOf<T>::Tag(), a.raw));
}
template <class T>
HWY_INLINE T max_of_lanes(PackOf<T> a) {
  return hn::GetLane(hn::MaxOfLanes(typename PackOf<T>::Tag(), a.raw));
}

/// A position in a row at which a whole pack fits. It converts between the row's type and the pack's.
template <class P = Pack>
struct WholePack {
  int64_t index;

  template <class T>
  HWY_INLINE P load(const T* row) const {
    return load_lanes(typename P::Tag(), row + index);
  }
  template <class T>
  HWY_INLINE void store(T* row, P values) const {
    store_lanes(typename P::Tag(), row + index, values.raw);
  }
  /// `values`, with `outside` in the lanes past the end of the row.
  HWY_INLINE P within_row(P values, P /*outside*/) const { return values; }
};

/// The end of a row, shorter than a pack. It touches no memory beyond the row, and loads zeros there.
template <class P = Pack>
struct PartialPack {
  using Tag = typename P::Tag;

  int64_t index;
  int64_t count;

  template <class T>
  HWY_INLINE P load(const T* row) const {
    const hn::Rebind<LaneOf<T>, Tag> stored;
    const auto* lanes = reinterpret_cast<const LaneOf<T>*>(row + index);
    if constexpr (kHasMasks) {
      return widen_lanes<T>(Tag(), hn::MaskedLoad(hn::FirstN(stored, count), stored, lanes));
    } else {
      // In registers: a vector that is loaded from lanes just stored one by one has to wait for them.
      auto values = hn::Zero(stored);
      for (int64_t i = count; i-- > 0;)
        values = hn::IfThenElse(hn::FirstN(stored, i + 1), hn::Set(stored, lanes[i]), values);
      return widen_lanes<T>(Tag(), values);
    }
  }
  template <class T>
  HWY_INLINE void store(T* row, P values) const {
    const hn::Rebind<LaneOf<T>, Tag> stored;
    auto* lanes = reinterpret_cast<LaneOf<T>*>(row + index);
    if constexpr (kHasMasks) {
      hn::BlendedStore(narrow_lanes<T>(Tag(), values.raw), hn::FirstN(stored, count), stored, lanes);
    } else {
      LaneOf<T> all[P::kLanes];
      hn::StoreU(narrow_lanes<T>(Tag(), values.raw), stored, all);
      for (int64_t i = 0; i < P::kLanes; ++i) {
        if (i < count) lanes[i] = all[i];
      }
    }
  }
  HWY_INLINE P within_row(P values, P outside) const {
    return select(hn::FirstN(Tag(), count), values, outside);
  }
};

/// Calls `body(at)` along a row of `count` values. The tail runs the same arithmetic as the rest, so a
/// result never depends on where an element lies.
template <class P = Pack, class Body>
HWY_INLINE void for_each_pack(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + P::kLanes <= count; index += P::kLanes) body(WholePack<P>{index});
  if (P::kLanes > 1 && index < count) body(PartialPack<P>{index, count - index});
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
