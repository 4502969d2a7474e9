#pragma once

#include "tenon/tensor.h"

namespace tenon::distributions {

/// The logarithms of draws from the gamma distributions of rate 1 with these concentrations, in float64. As
/// logarithms, the draws of a small concentration do not underflow. They have the first derivative that keeps
/// each draw at its quantile (Figurnov and others, 2018).
Tensor log_gamma_draws(const Tensor& concentration);

}  // namespace tenon::distributions
