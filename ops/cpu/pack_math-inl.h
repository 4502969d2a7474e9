// Elementary functions of a Pack, right at zero, infinity and NaN too (Highway's own are not).

#if defined(TENON_PACK_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PACK_MATH_INL_H
#undef TENON_PACK_MATH_INL_H
#else
#define TENON_PACK_MATH_INL_H
#endif

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr double kLn2High = 355.0 / 512;
inline constexpr double kLn2Low = 0.6931471805599453 - kLn2High;

/// first + x * (second + x * (...))
template <class... Rest>
HWY_INLINE Pack polynomial(Pack x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Pack(first);
  } else {
    return fma(polynomial(x, rest...), x, Pack(first));
  }
}

HWY_INLINE Pack power_of_two(hn::Vec<Integers> exponent) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(Integers(), 127))));
}

// exp(x) = 2^n * exp(r) with |r| <= ln(2) / 2, where eight terms of the series suffice.
HWY_INLINE Pack exp(Pack x) {
  // Lanes that vanish compute on 0, since an underflow is slow on many CPUs.
  const Mask vanishes = x < Pack(-104);
  x = select(vanishes, Pack(0), select(x > Pack(89), Pack(89), x));
  const auto exponent = hn::NearestInt((x * Pack(1.4426950408889634)).raw);
  const Pack n = hn::ConvertTo(Floats(), exponent);
  const Pack r = fma(n, Pack(-kLn2Low), fma(n, Pack(-kLn2High), x));
  const Pack series = polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
  // Two steps reach the subnormals and infinity, which one exponent field could not.
  const auto half = hn::ShiftRight<1>(exponent);
  return select(vanishes, Pack(0), series * power_of_two(half) * power_of_two(hn::Sub(exponent, half)));
}

// x = 2^n * (1 + f) with 1 + f within sqrt(2) of 1, and log(1 + f) = 2 atanh(s) for s = f / (2 + f).
HWY_INLINE Pack log(Pack x) {
  const Mask subnormal = x < Pack(0x1p-126);
  const auto bits = hn::BitCast(Integers(), select(subnormal, x * Pack(0x1p23), x).raw);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(Integers(), 0x3F3504F3)));
  const Pack f = Pack(hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)))) - Pack(1);
  const Pack n = Pack(hn::ConvertTo(Floats(), exponent)) - select(subnormal, Pack(23), Pack(0));
  const Pack s = f / (Pack(2) + f);
  const Pack beyond_linear = s * s * polynomial(s * s, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
  // 2s = f - sf, which keeps the exact f as the leading term.
  const Pack result = fma(n, Pack(kLn2High), f + fma(n, Pack(kLn2Low), s * (beyond_linear - f)));
  const Pack special = select(x == Pack(0), Pack(-INFINITY), Pack(NAN));
  return select(x > Pack(0), select(x == Pack(INFINITY), x, result), special);
}

HWY_INLINE Pack tanh(Pack x) {
  const Pack a = abs(x);
  const Pack near_zero = fma(a * (a * a),
                             polynomial(a * a, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835, -1382.0 / 155925,
                                        21844.0 / 6081075, -929569.0 / 638512875),
                             a);
  // This form cancels near 0, and gives exactly 1 once exp overflows.
  const Pack elsewhere = Pack(1) - Pack(2) / (exp(a + a) + Pack(1));
  return hn::CopySignToAbs(select(a < Pack(0.5), near_zero, elsewhere).raw, x.raw);
}

HWY_INLINE Pack expm1(Pack x) {
  const Pack series = x * polynomial(x, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                                     1.0 / 40320, 1.0 / 362880);
  return select(abs(x) < Pack(0.6), series, exp(x) - Pack(1));
}

// The logarithm of the rounded sum, corrected to first order for what the rounding lost.
HWY_INLINE Pack log1p(Pack x) {
  const Pack sum = Pack(1) + x;
  const Pack correction = (x - (sum - Pack(1))) / sum;
  return select(sum == Pack(1), x, log(sum) + select(is_nan(correction), Pack(0), correction));
}

/// 1 - erf(a) for a >= 0, within 1e-7. The polynomial is a minimax fit of log(erfc(a)) / a up to 4, where
/// erf has rounded to 1.
HWY_INLINE Pack erfc_of_magnitude(Pack a) {
  const Pack slope = polynomial(a, -1.12838155, -0.636577511, -0.103016916, 0.0197829138, -0.000718566674,
                                -0.000979633543, 0.000331437699, -4.85921415e-05, 2.83168323e-06);
  return exp(select(a > Pack(4), Pack(-INFINITY), a * slope));
}

HWY_INLINE Pack erf(Pack x) {
  const Pack a = abs(x);
  const Pack near_zero = a * polynomial(a * a, 1.12837917, -0.376126188, 0.112833765, -0.0268346227,
                                        0.00511434132, -0.000674947986);
  return hn::CopySignToAbs(select(a < Pack(0.75), near_zero, Pack(1) - erfc_of_magnitude(a)).raw, x.raw);
}

HWY_INLINE Pack normal_cdf(Pack x) {
  const Pack tail = Pack(0.5) * erfc_of_magnitude(abs(x) * Pack(1 / std::numbers::sqrt2));
  return select(x < Pack(0), tail, Pack(1) - tail);
}

HWY_INLINE Pack floor(Pack x) { return hn::Floor(x.raw); }
HWY_INLINE Pack nearest_even(Pack x) { return hn::Round(x.raw); }
HWY_INLINE Pack quotient(Pack a, Pack b) { return a / b; }

// sin(x + phase * pi), in doubles, in a loop that the compiler vectorises. Taking out n half turns leaves r
// within pi / 2 of 0, and flips the sign if n is odd.
HWY_INLINE Pack shifted_sine(Pack x, double phase, float (*for_huge)(float)) {
  constexpr double kRounder = 0x1.8p52;  // adding it leaves an integer in the low bits
  constexpr double kPiHigh = 0x1.921FB54p1;
  constexpr double kPiLow = 0x1.10B4611A62633p-29;
  constexpr float kHuge = 0x1p22F;  // up to here, n times kPiHigh is exact
  float in[kLanes];
  float out[kLanes];
  store(in, x);
#pragma GCC unroll 1
  for (int64_t i = 0; i < kLanes; ++i) {
    const double rounded = in[i] * std::numbers::inv_pi + phase + kRounder;
    const double n = rounded - kRounder - phase;
    const double r = in[i] - n * kPiHigh - n * kPiLow;
    const double s = r * r;
    const double tail = 1.0 / 362880 + s * (-1.0 / 39916800 + s * (1.0 / 6227020800));
    const double sine = r * (1 + s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s * tail))));
    out[i] = static_cast<float>(
        std::bit_cast<double>(std::bit_cast<uint64_t>(sine) ^ std::bit_cast<uint64_t>(rounded) << 63));
  }
  if (!hn::AllFalse(Floats(), abs(x) > Pack(kHuge))) [[unlikely]] {
    for (int64_t i = 0; i < kLanes; ++i) out[i] = std::abs(in[i]) > kHuge ? for_huge(in[i]) : out[i];
  }
  return load(out);
}

HWY_INLINE Pack sin(Pack x) { return shifted_sine(x, 0, ::sinf); }
HWY_INLINE Pack cos(Pack x) { return shifted_sine(x, 0.5, ::cosf); }

/// For the functions that have no vector form here.
template <class Function, class... Packs>
HWY_INLINE Pack each_lane(Function function, Packs... packs) {
  float results[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) results[i] = function(hn::ExtractLane(packs.raw, i)...);
  return load(results);
}

HWY_INLINE Pack binary_log(Pack x) { return each_lane(::log2f, x); }
HWY_INLINE Pack decimal_log(Pack x) { return each_lane(::log10f, x); }
HWY_INLINE Pack pow(Pack x, Pack y) { return each_lane(::powf, x, y); }
HWY_INLINE Pack atan2(Pack y, Pack x) { return each_lane(::atan2f, y, x); }
HWY_INLINE Pack fmod(Pack a, Pack b) { return each_lane(::fmodf, a, b); }

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
