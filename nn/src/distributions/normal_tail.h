// The standard normal's cumulative probability and its inverse. `erf` gives the probability only as a
// difference from one half, which loses a small one. So the lower tail has formulas of its own.
#pragma once

#include "tenon/tensor.h"

namespace tenon::distributions {

inline constexpr double kLogRootTwoPi = 0.91893853320467274178;

/// Both take float32 or float64, and wait for its device.
Tensor standard_normal_cdf(const Tensor& z);
Tensor standard_normal_icdf(const Tensor& probability);

}  // namespace tenon::distributions
