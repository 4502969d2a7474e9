// The functions of a Pack that only the pointwise formulas need: powers, angles and remainders.

#if defined(TENON_PACK_EXTRA_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PACK_EXTRA_MATH_INL_H
#undef TENON_PACK_EXTRA_MATH_INL_H
#else
#define TENON_PACK_EXTRA_MATH_INL_H
#endif

#include "pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE PackOf<T> with_sign_of(PackOf<T> magnitude, PackOf<T> sign) {
  return hn::CopySignToAbs(magnitude.raw, sign.raw);
}

// log2(2^n * (1 + f)) within 1e-12 of itself, by the series of atanh. Loops of this vectorise.
HWY_INLINE double precise_log2(double n, double f) {
  const double s = f / (2 + f);
  const double u = s * s;
  const double v = u * u;
  const double series = (1 + u * (1.0 / 3)) +
                        v * ((1.0 / 5 + u * (1.0 / 7)) + v * ((1.0 / 9 + u * (1.0 / 11)) + v * (1.0 / 13)));
  return n + s * (2 * std::numbers::log2e) * series;
}

// In doubles, so that a power of the base gives a whole number.
HWY_INLINE Pack scaled_log2(Pack x, double factor) {
  const LogParts parts = log_parts(x);
  float n[kLanes];
  float f[kLanes];
  float out[kLanes];
  store(n, parts.n);
  store(f, parts.f);
#pragma GCC unroll 1
  for (int64_t i = 0; i < kLanes; ++i) out[i] = static_cast<float>(factor * precise_log2(n[i], f[i]));
  return with_log_limits(x, load(out));
}

HWY_INLINE Pack binary_log(Pack x) { return scaled_log2(x, 1); }
HWY_INLINE Pack decimal_log(Pack x) { return scaled_log2(x, std::numbers::ln2 / std::numbers::ln10); }

// a^y for a >= 0, as 2^(y log2(a)) in doubles: a float would lose a digit for each digit of that exponent.
HWY_INLINE Pack magnitude_power(Pack a, Pack y) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // as kExponentRounder, for doubles
  const LogParts parts = log_parts(a);
  float n[kLanes];
  float f[kLanes];
  float powers[kLanes];
  float logs[kLanes];
  float out[kLanes];
  store(n, parts.n);
  store(f, parts.f);
  store(powers, y);
#pragma GCC unroll 1
  for (int64_t i = 0; i < kLanes; ++i) {
    const double log = precise_log2(n[i], f[i]);
    const double rounded = powers[i] * log + kRounder;
    const double r = (powers[i] * log - (rounded - kRounder)) * std::numbers::ln2;
    const double u = r * r;
    const double tail =
        (1.0 / 24 + r * (1.0 / 120)) + u * ((1.0 / 720 + r * (1.0 / 5040)) + u * (1.0 / 40320));
    const double series = (1 + r) + u * ((1.0 / 2 + r * (1.0 / 6)) + u * tail);
    logs[i] = static_cast<float>(log);
    out[i] = static_cast<float>(series * std::bit_cast<double>(std::bit_cast<uint64_t>(rounded) << 52));
  }
  const Pack exponent = y * with_log_limits(a, load(logs));
  const Pack beyond = select(exponent < Pack(0), Pack(0), exponent * Pack(INFINITY));
  return select(either(y == Pack(0), a == Pack(1)), Pack(1),
                select(abs(exponent) < Pack(200), load(out), beyond));
}

// The whole part of x goes into the exponent field, in two steps that reach the subnormals and infinity.
HWY_INLINE Pack binary_exp(Pack x) {
  const Pack held = select(x < Pack(-160), Pack(-160), select(x > Pack(130), Pack(130), x));
  const Pack whole = nearest_even(held);
  const Pack half = floor(whole * Pack(0.5));
  const Pack r = held - whole;
  const Pack power = fma(r,
                         paired_polynomial(r, 0.693147182, 0.240226477, 0.0555035993, 0.00961850584,
                                           0.00133908063, 0.000153264613),
                         Pack(1));
  return power * power_of_two(half + Pack(kExponentRounder)) *
         power_of_two(whole - half + Pack(kExponentRounder));
}

HWY_INLINE Pack pow(Pack x, Pack y) {
  const Pack magnitude = magnitude_power(abs(x), y);
  const Pack half = y * Pack(0.5);
  const Pack of_whole = select(floor(half) == half, magnitude, with_sign_of(magnitude, x));
  const Pack of_fraction = select(x < Pack(0), select(x == Pack(-INFINITY), magnitude, Pack(NAN)), magnitude);
  return select(floor(y) == y, of_whole, of_fraction);
}

// The angle within an eighth of a turn, by a minimax fit, and then mirrored into place.
HWY_INLINE Pack atan2(Pack y, Pack x) {
  constexpr double kQuarterTurnHigh = static_cast<float>(std::numbers::pi / 2);
  constexpr double kQuarterTurnLow = std::numbers::pi / 2 - kQuarterTurnHigh;
  const Pack a = abs(y);
  const Pack b = abs(x);
  const Mask steep = a > b;
  // Two zeros have the slope 0, and two infinities 1.
  const Pack t = select(a == b, select(a == Pack(0), a, Pack(1)), select(steep, b, a) / select(steep, a, b));
  const Pack angle = fma(t * (t * t),
                         polynomial(t * t, -0.333331525, 0.199937686, -0.142110243, 0.106658928,
                                    -0.0755199343, 0.0432094261, -0.0163665209, 0.00292035984),
                         t);
  const Pack side = with_sign_of(Pack(1), x);
  const Pack quarters = select(steep, Pack(1), Pack(1) - side);
  const Pack offset = fma(quarters, Pack(kQuarterTurnLow), select(steep, -side, side) * angle);
  return with_sign_of(fma(quarters, Pack(kQuarterTurnHigh), offset), y);
}

// A fused multiply-add gives the remainder exactly, while a T can hold the quotient. That may have been
// rounded up to the next whole number, which leaves the remainder one divisor short.
template <class T, class P = PackOf<T>>
HWY_INLINE PackOf<T> fmod(PackOf<T> a, PackOf<T> b) {
  const P divisor = abs(b);
  const P whole = floor(abs(a) / divisor);
  const auto is_exact = hn::And(whole < P(1 / std::numeric_limits<T>::epsilon()), divisor < P(INFINITY));
  if (!HWY_NATIVE_FMA || !hn::AllTrue(typename P::Tag(), is_exact))
    return lane_by_lane<T, P>(std::fmod, a, b);
  const P left_over = fma(-whole, divisor, abs(a));
  return with_sign_of(select(left_over < P(0), left_over + divisor, left_over), a);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
