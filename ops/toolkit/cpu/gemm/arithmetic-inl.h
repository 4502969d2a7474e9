// The kinds of word that products multiply; see Note [Words].

#if defined(TENON_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ARITHMETIC_INL_H
#undef TENON_ARITHMETIC_INL_H
#else
#define TENON_ARITHMETIC_INL_H
#endif

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

/// One factor a word.
template <class T>
struct Singly {
  using Factor = T;
  using Sum = T;
  static HWY_INLINE PackOf<T> multiply_add(PackOf<T> a, PackOf<T> b, PackOf<T> sum) { return fma(a, b, sum); }
};

/// What the instructions below do, one lane at a time, for the targets that lack them.
template <class Left, class Right, class Sum>
HWY_NOINLINE PackOf<Sum> stand_in(PackOf<Sum> a, PackOf<Sum> b, PackOf<Sum> sum) {
  constexpr size_t kGroup = sizeof(Sum) / sizeof(Left);
  Sum lanes[3][PackOf<Sum>::kLanes];
  store(lanes[0], a);
  store(lanes[1], b);
  store(lanes[2], sum);
  for (int64_t i = 0; i < PackOf<Sum>::kLanes; ++i) {
    const auto left = std::bit_cast<std::array<Left, kGroup>>(lanes[0][i]);
    const auto right = std::bit_cast<std::array<Right, kGroup>>(lanes[1][i]);
    for (size_t j = kGroup; j-- > 0;) lanes[2][i] += static_cast<Sum>(left[j]) * static_cast<Sum>(right[j]);
  }
  return load(lanes[2]);
}

// These two are written in assembly because Highway's AVX-512 target does not enable them for the compiler.

/// AVX-512 BF16. It treats denormal numbers as zero.
struct InPairs {
  using Factor = BFloat16;
  using Sum = float;
  static HWY_INLINE Pack multiply_add(Pack a, Pack b, Pack sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return sum;
#else
    return stand_in<BFloat16, BFloat16>(a, b, sum);
#endif
  }
  static HWY_INLINE void store_rounded(BFloat16* to, Pack sum) {
#if HWY_TARGET == HWY_AVX3
    __m256i rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(sum.raw.raw));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), rounded);
#else
    store(to, sum);
#endif
  }
};

/// The same words where the CPU lacks that instruction. A shift or a mask widens each half where it lies.
struct InWidenedPairs {
  using Sum = float;
  static HWY_INLINE Pack multiply_add(Pack a, Pack b, Pack sum) {
    const auto low = [](Pack pair) HWY_ATTR {
      return Pack(
          hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(hn::RebindToUnsigned<Floats>(), pair.raw))));
    };
    const auto high = [](Pack pair) HWY_ATTR {
      return Pack(hn::And(pair.raw, hn::BitCast(Floats(), hn::Set(Integers(), -0x10000))));
    };
    return fma(high(a), high(b), fma(low(a), low(b), sum));
  }
};

/// AVX-512 VNNI.
struct InQuads {
  using Factor = int8_t;
  using Sum = int32_t;
  static HWY_INLINE PackOf<Sum> multiply_add(PackOf<Sum> a, PackOf<Sum> b, PackOf<Sum> sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return sum;
#else
    return stand_in<uint8_t, int8_t>(a, b, sum);
#endif
  }
};

/// The word at `address`, which may be aligned only for a factor, in every lane.
template <class Sum>
HWY_INLINE PackOf<Sum> broadcast_word(const void* address) {
  Sum word;
  std::memcpy(&word, address, sizeof(word));
  return PackOf<Sum>(word);
}

/// A vector of words from such an address.
template <class Sum>
HWY_INLINE PackOf<Sum> load_words(const void* address) {
  using Tag = typename PackOf<Sum>::Tag;
  if constexpr (PackOf<Sum>::kLanes == 1) {
    return broadcast_word<Sum>(address);
  } else {
    // For AVX2, g++ would split a memcpy into halves that go through the stack.
    return hn::BitCast(Tag(),
                       hn::LoadU(hn::Repartition<uint8_t, Tag>(), static_cast<const uint8_t*>(address)));
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
