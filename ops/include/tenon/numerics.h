// Short numerical recipes, with LibTorch's names: sums of products, integrals, windows and special functions.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// Compute `beta * self + alpha * product`, where the product is that of `mv`, that of `outer`, or the sum
/// over the batch of that of `bmm`.
Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
             const Scalar& alpha = 1);
Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
            const Scalar& alpha = 1);
Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
              const Scalar& alpha = 1);
/// Contracts the last dimensions of both. A 0-dimensional tensor multiplies the other.
Tensor inner(const Tensor& self, const Tensor& other);

/// The integral of `y` along `dim` by the trapezoidal rule, and its running value from the second point on.
/// The points are at `x`, which is a vector or broadcasts with `y`, or else `dx` apart.
Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
Tensor trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);
Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx = 1, int64_t dim = -1);

/// Scales down each slice along `dim` whose p-norm exceeds `maxnorm`.
Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);

/// Windows for spectral analysis. A periodic one is the symmetric one of one more element, without the last.
Tensor hann_window(int64_t window_length, bool periodic = true, const TensorOptions& options = {});
Tensor hamming_window(int64_t window_length, bool periodic = true, const TensorOptions& options = {});
Tensor blackman_window(int64_t window_length, bool periodic = true, const TensorOptions& options = {});
Tensor bartlett_window(int64_t window_length, bool periodic = true, const TensorOptions& options = {});

/// The cumulative probability of the standard normal distribution, accurate in the lower tail too.
Tensor special_ndtr(const Tensor& self);
/// The logarithm of the multivariate gamma function of dimension `p`.
Tensor mvlgamma(const Tensor& self, int64_t p);

}  // namespace tenon
