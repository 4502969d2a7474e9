// Statistics.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// The logarithm of the running sum of `exp(self)` along `dim`, without overflow.
Tensor logcumsumexp(const Tensor& self, int64_t dim);

/// The covariance matrix of the rows of `self` [variables, observations]. One variable gives a 0-dimensional
/// tensor. `fweights` are whole numbers that say how often each observation was made, and `aweights` say how
/// much each counts.
Tensor cov(const Tensor& self, int64_t correction = 1, const OptionalTensor& fweights = {},
           const OptionalTensor& aweights = {});
/// The same for Pearson's correlation coefficients.
Tensor corrcoef(const Tensor& self);

}  // namespace tenon
