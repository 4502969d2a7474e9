// The sum of squares behind norms, variances and normalisation. Squares leave a dtype's range long before
// their root does, so every such operator goes through op::sum_of_squares, which guards against that once.
#pragma once

#include "ops/support/rules.h"

namespace tenon {

/// For a kernel: writes the result, given the plain sums in float64, which it may overwrite.
void finish_sum_of_squares(const Tensor& out, const Tensor& sums, double divisor, bool root);

/// How many elements go into each result of a reduction.
double reduced_count(const Tensor& self, IntArrayRef dims);

/// `self` less its mean, in the widened dtype.
Tensor centred(const Tensor& self, IntArrayRef dims);

/// `x / sqrt(mean(x^2) + eps)`, and the factor in that, for an `x` of float32 or float64.
op::TensorPair normalised_by_rms(const Tensor& x, IntArrayRef dims, double eps);

}  // namespace tenon
