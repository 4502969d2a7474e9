// The exponential inside a fused softmax, at half the cost of the general one.

#if defined(TENON_SOFTMAX_WEIGHT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_SOFTMAX_WEIGHT_INL_H
#undef TENON_SOFTMAX_WEIGHT_INL_H
#else
#define TENON_SOFTMAX_WEIGHT_INL_H
#endif

#include "pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

/// exp(x) for a score from which its row's largest has been taken. NaN stays NaN.
///
/// Below -60 it gives 0. Such a weight is 1e-26 of the largest, so no sum would feel it, but its products
/// would be denormal, which many CPUs take a hundred cycles over.
HWY_INLINE Pack softmax_weight(Pack x) {
  const Mask vanishes = x < Pack(-60);
  x = hn::IfThenZeroElse(vanishes, x.raw);
  const Pack rounder(kExponentRounder);
  const Pack log2e(std::numbers::log2e);
  const Pack rounded = fma(x, log2e, rounder);
  const Pack power = power_of_two(rounded);
  // A minimax fit of 2^r for |r| <= 1/2, within 1e-7 of it and exact at 0.
  const Pack rest = polynomial(fma(x, log2e, rounder - rounded), 1.0, 0.693146978, 0.240222421, 0.0555073374,
                               0.00967151279, 0.00132647273);
  return rest * Pack(hn::IfThenZeroElse(vanishes, power.raw));
}

/// The same cut for doubles, at 1e-130 of the largest weight.
HWY_INLINE Doubles softmax_weight(Doubles x) {
  const auto vanishes = x < Doubles(-300);
  return select(vanishes, Doubles(0), exp(select(vanishes, Doubles(0), x)));
}

/// What to take from a row's scores: its largest, or 0 if all are -inf, since -inf - -inf is NaN.
template <class P>
HWY_INLINE P shift_for(P largest) {
  return select(largest == P(-INFINITY), P(0), largest);
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
