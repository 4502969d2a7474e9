// Elementary functions of a pack of doubles. On x86 they are glibc's vector functions, which libm links.

#if defined(TENON_DOUBLE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_DOUBLE_MATH_INL_H
#undef TENON_DOUBLE_MATH_INL_H
#else
#define TENON_DOUBLE_MATH_INL_H
#endif

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

using Doubles = PackOf<double>;

/// Applies a function of the C library to one lane after another.
template <class T, class... Others>
HWY_NOINLINE PackOf<T> lane_by_lane(T (*function)(T, typename Others::Value...), PackOf<T> first,
                                    Others... others) {
  T lanes[1 + sizeof...(others)][PackOf<T>::kLanes];
  store(lanes[0], first);
  (store(lanes[1], others), ...);
  for (int64_t i = 0; i < PackOf<T>::kLanes; ++i)
    lanes[0][i] = function(lanes[0][i], static_cast<typename Others::Value>(lanes[1][i])...);
  return load(lanes[0]);
}

// The symbols are named by the x86 vector ABI: instruction set, lanes, and a `v` for each vector argument.
#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && defined(__GLIBC__) && __GLIBC_MINOR__ >= 35
#if HWY_TARGET == HWY_AVX3
#define TENON_VECTOR_ABI "_ZGVeN8"
#else
#define TENON_VECTOR_ABI "_ZGVdN4"
#endif
using RawDoubles = decltype(Doubles().raw.raw);
#define TENON_OF_ONE(name)                                               \
  RawDoubles vector_##name(RawDoubles) asm(TENON_VECTOR_ABI "v_" #name); \
  HWY_INLINE Doubles name(Doubles x) { return hn::Vec<Doubles::Tag>{vector_##name(x.raw.raw)}; }
#define TENON_OF_TWO(name)                                                            \
  RawDoubles vector_##name(RawDoubles, RawDoubles) asm(TENON_VECTOR_ABI "vv_" #name); \
  HWY_INLINE Doubles name(Doubles a, Doubles b) {                                     \
    return hn::Vec<Doubles::Tag>{vector_##name(a.raw.raw, b.raw.raw)};                \
  }
#else
#define TENON_OF_ONE(name) \
  HWY_INLINE Doubles name(Doubles x) { return lane_by_lane<double>(::name, x); }
#define TENON_OF_TWO(name) \
  HWY_INLINE Doubles name(Doubles a, Doubles b) { return lane_by_lane<double, Doubles>(::name, a, b); }
#endif

TENON_OF_ONE(exp2)
TENON_OF_ONE(expm1)
TENON_OF_ONE(log)
TENON_OF_ONE(log1p)
TENON_OF_ONE(log2)
TENON_OF_ONE(log10)
TENON_OF_ONE(sin)
TENON_OF_ONE(cos)
TENON_OF_ONE(tanh)
TENON_OF_ONE(erf)
TENON_OF_ONE(erfc)
TENON_OF_TWO(pow)
TENON_OF_TWO(atan2)
#undef TENON_OF_TWO
#undef TENON_OF_ONE
#undef TENON_VECTOR_ABI

// This one is inline, because softmax and the activations spend most of their time in it. exp(x) is 2^n
// exp(r), where r is within ln(2) / 2 of 0 and a Taylor series converges to the last bit.
HWY_INLINE Doubles exp(Doubles x) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // adding it leaves the exponent field of 2^n in the low bits
  const Doubles rounded = fma(x, Doubles(std::numbers::log2e), Doubles(kRounder));
  const Doubles n = rounded - Doubles(kRounder);
  const Doubles r = fma(n, Doubles(-0x1.A39EF35793C76p-33), fma(n, Doubles(-0x1.62E42FEEp-1), x));
  Doubles even(1.0 / 479001600);
  Doubles odd(1.0 / 6227020800);
  const double factorials[] = {3628800, 39916800, 40320, 362880, 720, 5040, 24, 120, 2, 6};
  HWY_UNROLL(5)
  for (int i = 0; i < 10; i += 2) {
    even = fma(even, r * r, Doubles(1 / factorials[i]));
    odd = fma(odd, r * r, Doubles(1 / factorials[i + 1]));
  }
  const auto bits = hn::BitCast(hn::RebindToSigned<Doubles::Tag>(), rounded.raw);
  const Doubles scale = hn::BitCast(Doubles::Tag(), hn::ShiftLeft<52>(bits));
  const Doubles moderate = fma(scale, fma(r * r, fma(odd, r, even), r), scale);
  const auto is_extreme = abs(x) > Doubles(660);
  if (hn::AllFalse(Doubles::Tag(), is_extreme)) [[likely]] {
    return moderate;
  }
  // Masked scores are common, and need no call.
  const auto vanishes = x < Doubles(-746);
  if (hn::AllFalse(Doubles::Tag(), hn::AndNot(vanishes, is_extreme)))
    return select(vanishes, Doubles(0), moderate);
  return select(is_extreme, lane_by_lane<double>(::exp, x), moderate);
}

HWY_INLINE Doubles binary_exp(Doubles x) { return exp2(x); }

// The vector logarithms can miss a whole number by a rounding, which `floor` would turn into a wrong digit
// count. Near one, the scalar function decides.
HWY_INLINE Doubles exact_where_whole(Doubles logarithm, Doubles x, double (*scalar)(double)) {
  const auto is_near = abs(logarithm - nearest_even(logarithm)) < abs(logarithm) * Doubles(0x1p-48);
  return hn::AllFalse(Doubles::Tag(), is_near) ? logarithm
                                               : select(is_near, lane_by_lane<double>(scalar, x), logarithm);
}

HWY_INLINE Doubles binary_log(Doubles x) { return exact_where_whole(log2(x), x, ::log2); }
HWY_INLINE Doubles decimal_log(Doubles x) { return exact_where_whole(log10(x), x, ::log10); }
HWY_INLINE Doubles normal_cdf(Doubles x) {
  return Doubles(0.5) * erfc(x * Doubles(-1 / std::numbers::sqrt2));
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
