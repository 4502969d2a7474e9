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

/// For the functions that have no vector form here.
template <class Function>
HWY_INLINE Pack each_lane(Pack a, Pack b, const Function& function) {
  float first[kLanes];
  float second[kLanes];
  store(first, a);
  store(second, b);
  for (int64_t i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return load(first);
}

HWY_INLINE Pack sin(Pack x) {
  return each_lane(x, x, [](float a, float /*same*/) { return std::sin(a); });
}
HWY_INLINE Pack cos(Pack x) {
  return each_lane(x, x, [](float a, float /*same*/) { return std::cos(a); });
}
HWY_INLINE Pack pow(Pack x, Pack y) {
  return each_lane(x, y, [](float a, float b) { return std::pow(a, b); });
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
