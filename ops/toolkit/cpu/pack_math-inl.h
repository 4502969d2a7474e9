// Elementary functions of a Pack, right at zero, infinity and NaN too (Highway's own are not).

#if defined(TENON_PACK_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PACK_MATH_INL_H
#undef TENON_PACK_MATH_INL_H
#else
#define TENON_PACK_MATH_INL_H
#endif

#include "double_math-inl.h"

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

/// The same, in pairs of terms. That takes one product more, and half as long from start to end.
template <class... Rest>
HWY_INLINE Pack paired_polynomial(Pack x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) < 2) {
    return polynomial(x, first, rest...);
  } else {
    return [x, first](double second, auto... others) HWY_ATTR {
      return fma(paired_polynomial(x, others...), x * x, polynomial(x, first, second));
    }(rest...);
  }
}

// Adding this to a small number rounds it to an integer n, and leaves the exponent field of 2^n in the low
// bits of the sum.
inline constexpr double kExponentRounder = 0x1.8p23 + 127;

HWY_INLINE Pack power_of_two(Pack n_plus_rounder) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), n_plus_rounder.raw)));
}

// exp(x) = 2^n * (1 + excess). What n leaves of x is within ln(2) / 2 of 0, where a minimax fit takes over.
struct ExpParts {
  Pack n_plus_rounder;
  Pack excess;
};

HWY_INLINE ExpParts exp_parts(Pack x) {
  const Pack rounded = fma(x, Pack(std::numbers::log2e), Pack(kExponentRounder));
  const Pack n = rounded - Pack(kExponentRounder);
  const Pack r = fma(n, Pack(-kLn2Low), fma(n, Pack(-kLn2High), x));
  return {rounded,
          fma(r * r,
              paired_polynomial(r, 0.49999994, 0.166665211, 0.0416682772, 0.00836868677, 0.00138198247), r)};
}

/// For |x| up to 87, or NaN.
HWY_INLINE Pack moderate_exp(Pack x) {
  const ExpParts parts = exp_parts(x);
  const Pack scale = power_of_two(parts.n_plus_rounder);
  return fma(scale, parts.excess, scale);
}

// Both ways give a moderate lane the same bits, so no result depends on its neighbours.
HWY_INLINE Pack exp(Pack x) {
  if (hn::AllFalse(Floats(), abs(x) > Pack(87))) [[likely]] {
    return moderate_exp(x);
  }
  // Lanes that vanish compute on 0, since an underflow is slow on many CPUs.
  const Mask vanishes = x < Pack(-104);
  const ExpParts parts = exp_parts(select(vanishes, Pack(0), select(x > Pack(89), Pack(89), x)));
  // Two steps reach the subnormals and infinity, which one exponent field could not.
  const Mask is_small = x < Pack(0);
  const Pack scale = power_of_two(parts.n_plus_rounder + select(is_small, Pack(64), Pack(-64)));
  const Pack result = select(vanishes, Pack(0),
                             fma(scale, parts.excess, scale) * select(is_small, Pack(0x1p-64), Pack(0x1p64)));
  // The portable target rounds the product in its multiply-add, and the first way's may be subnormal.
  return HWY_TARGET == HWY_EMU128 ? select(abs(x) > Pack(87), result, moderate_exp(x)) : result;
}

// A positive, finite x is 2^n * (1 + f), with 1 + f within sqrt(2) of 1.
struct LogParts {
  Pack n;
  Pack f;
};

HWY_INLINE LogParts log_parts(Pack x) {
  const Mask subnormal = x < Pack(0x1p-126);
  const auto bits = hn::BitCast(Integers(), select(subnormal, x * Pack(0x1p23), x).raw);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(Integers(), 0x3F3504F3)));
  return {Pack(hn::ConvertTo(Floats(), exponent)) - select(subnormal, Pack(23), Pack(0)),
          Pack(hn::BitCast(Floats(), hn::Sub(bits, hn::ShiftLeft<23>(exponent)))) - Pack(1)};
}

/// `result` where x is positive and finite, and elsewhere what any logarithm gives.
HWY_INLINE Pack with_log_limits(Pack x, Pack result) {
  const Pack special = select(x == Pack(0), Pack(-INFINITY), Pack(NAN));
  return select(x > Pack(0), select(x == Pack(INFINITY), x, result), special);
}

// log(1 + f) = 2 atanh(s) for s = f / (2 + f).
HWY_INLINE Pack log(Pack x) {
  const auto [n, f] = log_parts(x);
  const Pack s = f / (Pack(2) + f);
  const Pack beyond_linear = s * s * polynomial(s * s, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
  // 2s = f - sf, which keeps the exact f as the leading term.
  return with_log_limits(x, fma(n, Pack(kLn2High), f + fma(n, Pack(kLn2Low), s * (beyond_linear - f))));
}

HWY_INLINE Pack tanh(Pack x) {
  const Pack a = abs(x);
  const Pack near_zero =
      fma(a * (a * a),
          polynomial(a * a, -0.333332837, 0.133314848, -0.0537429973, 0.0206490625, -0.00571544282), a);
  // The other form, 1 - 2 / (exp(2a) + 1), cancels near 0 and has rounded to 1 by 10. It damps the error of
  // exp, so a short fit of 2^r serves. The comparison sends a NaN the first way.
  const Pack bounded = hn::Min(a.raw, Pack(10).raw);
  const Pack rounded = fma(bounded, Pack(2 * std::numbers::log2e), Pack(kExponentRounder));
  const Pack r = fma(bounded, Pack(2 * std::numbers::log2e), Pack(kExponentRounder) - rounded);
  const Pack elsewhere = Pack(1) - Pack(2) / fma(power_of_two(rounded),
                                                 polynomial(r, 1.0, 0.693147004, 0.240222469, 0.0555071123,
                                                            0.00967129413, 0.0013269406),
                                                 Pack(1));
  return hn::CopySignToAbs(select(a > Pack(0.625), elsewhere, near_zero).raw, x.raw);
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

// Up to 4, where erf has rounded to 1, `slope` is a minimax fit of log(1 - erf(a)) / a.
HWY_INLINE Pack erf(Pack x) {
  const Pack a = abs(x);
  const Pack near_zero = a * polynomial(a * a, 1.12837917, -0.376126188, 0.112833765, -0.0268346227,
                                        0.00511434132, -0.000674947986);
  const Pack slope = polynomial(a, -1.12838155, -0.636577511, -0.103016916, 0.0197829138, -0.000718566674,
                                -0.000979633543, 0.000331437699, -4.85921415e-05, 2.83168323e-06);
  const Pack elsewhere = Pack(1) - moderate_exp(select(a > Pack(4), Pack(-20), a * slope));
  return hn::CopySignToAbs(select(a < Pack(0.75), near_zero, elsewhere).raw, x.raw);
}

/// Within 1e-7. The tail beyond a is 2^(a * slope - 1), fitted up to where 1 minus the tail has rounded to 1.
HWY_INLINE Pack normal_cdf(Pack x) {
  const Pack a = abs(x);
  const Pack slope =
      paired_polynomial(a, -1.15110636, -0.459195912, -0.0525362715, 0.007117562, -0.000166858619,
                        -0.000184738834, 4.43679637e-05, -4.65464746e-06, 1.94440076e-07);
  const Pack rounded = fma(a, slope, Pack(kExponentRounder - 1));
  const Pack r = fma(a, slope, Pack(kExponentRounder - 1) - rounded);
  const Pack excess = r * paired_polynomial(r, 0.693147182, 0.240226477, 0.0555035993, 0.00961850584,
                                            0.00133908063, 0.000153264613);
  const Pack scale = power_of_two(rounded);
  const Pack tail = hn::IfThenZeroElse(a > Pack(5.66), fma(scale, excess, scale).raw);
  return select(x < Pack(0), tail, Pack(1) - tail);
}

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

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
