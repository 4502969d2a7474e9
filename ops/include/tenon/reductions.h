// Reductions over some dimensions or all. `keepdim` leaves each reduced dimension in place, with size 1.
#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// Sums all elements, or along `dim`. Integers and bools are summed as int64. Long sums are computed in
/// blocks, so that the rounding error grows slowly.
inline Tensor sum(const Tensor& self, std::optional<Dtype> dtype = {}) { return self.sum(dtype); }
inline Tensor sum(const Tensor& self, OptionalIntArrayRef dim, bool keepdim = false,
                  std::optional<Dtype> dtype = {}) {
  return self.sum(dim, keepdim, dtype);
}
/// Averages all elements, or along `dim`. The input, after any conversion to `dtype`, must be floating point.
inline Tensor mean(const Tensor& self, std::optional<Dtype> dtype = {}) { return self.mean(dtype); }
inline Tensor mean(const Tensor& self, OptionalIntArrayRef dim, bool keepdim = false,
                   std::optional<Dtype> dtype = {}) {
  return self.mean(dim, keepdim, dtype);
}
/// Multiplies all elements, or along `dim`. Integer and bool inputs give int64. An empty product is 1.
inline Tensor prod(const Tensor& self, std::optional<Dtype> dtype = {}) { return self.prod(dtype); }
inline Tensor prod(const Tensor& self, int64_t dim, bool keepdim = false, std::optional<Dtype> dtype = {}) {
  return self.prod(dim, keepdim, dtype);
}

/// Return the cumulative sums or products along `dim`, in the shape of `self`. Integer and
/// bool inputs give int64.
inline Tensor cumsum(const Tensor& self, int64_t dim, std::optional<Dtype> dtype = {}) {
  return self.cumsum(dim, dtype);
}
inline Tensor cumprod(const Tensor& self, int64_t dim, std::optional<Dtype> dtype = {}) {
  return self.cumprod(dim, dtype);
}

// `var` and `std` divide by n - correction. The correction is 1 by default, and
// `unbiased = false` makes it 0.
#define TENON_SPREAD_FUNCTIONS(name)                                                                     \
  inline Tensor name(const Tensor& self, bool unbiased) { return self.name(unbiased); }                  \
  inline Tensor name(const Tensor& self, int dim) { return self.name(dim); }                             \
  inline Tensor name(const Tensor& self, OptionalIntArrayRef dim, bool unbiased, bool keepdim = false) { \
    return self.name(dim, unbiased, keepdim);                                                            \
  }                                                                                                      \
  inline Tensor name(const Tensor& self, OptionalIntArrayRef dim = std::nullopt,                         \
                     const std::optional<Scalar>& correction = std::nullopt, bool keepdim = false) {     \
    return self.name(dim, correction, keepdim);                                                          \
  }
TENON_SPREAD_FUNCTIONS(var)
TENON_SPREAD_FUNCTIONS(std)
#undef TENON_SPREAD_FUNCTIONS

// Defines max, amax and argmax, and min, amin and argmin. NaN propagates, and a tie gives the lowest index.
// Given a dimension, `max` and `min` return values and indices, and only the element at the returned index
// gets the gradient. In the other forms, tied elements share the gradient.
#define TENON_EXTREME_FUNCTIONS(name)                                                                  \
  inline Tensor name(const Tensor& self) { return self.name(); }                                       \
  inline Tensor name(const Tensor& self, const Tensor& other) { return self.name(other); }             \
  inline std::tuple<Tensor, Tensor> name(const Tensor& self, int64_t dim, bool keepdim = false) {      \
    return self.name(dim, keepdim);                                                                    \
  }                                                                                                    \
  inline Tensor a##name(const Tensor& self, IntArrayRef dim = {}, bool keepdim = false) {              \
    return self.a##name(dim, keepdim);                                                                 \
  }                                                                                                    \
  inline Tensor arg##name(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false) { \
    return self.arg##name(dim, keepdim);                                                               \
  }
TENON_EXTREME_FUNCTIONS(max)
TENON_EXTREME_FUNCTIONS(min)
#undef TENON_EXTREME_FUNCTIONS

/// Test whether every element or any element is nonzero. The result is bool, or uint8 for a uint8 input.
inline Tensor all(const Tensor& self) { return self.all(); }
inline Tensor all(const Tensor& self, int64_t dim, bool keepdim = false) { return self.all(dim, keepdim); }
inline Tensor all(const Tensor& self, OptionalIntArrayRef dim, bool keepdim = false) {
  return self.all(dim, keepdim);
}
inline Tensor any(const Tensor& self) { return self.any(); }
inline Tensor any(const Tensor& self, int64_t dim, bool keepdim = false) { return self.any(dim, keepdim); }
inline Tensor any(const Tensor& self, OptionalIntArrayRef dim, bool keepdim = false) {
  return self.any(dim, keepdim);
}

/// Computes `log(sum(exp(self)))` along `dim`, without overflow.
inline Tensor logsumexp(const Tensor& self, IntArrayRef dim, bool keepdim = false) {
  return self.logsumexp(dim, keepdim);
}

/// Computes the vector p-norm of all elements, or along `dim`.
inline Tensor norm(const Tensor& self, const Scalar& p = 2) { return self.norm(p); }
inline Tensor norm(const Tensor& self, const std::optional<Scalar>& p, IntArrayRef dim,
                   bool keepdim = false) {
  return self.norm(p, dim, keepdim);
}
template <std::same_as<Dtype> Type>
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, Type dtype) {
  return self.norm(p, dtype);
}
inline Tensor norm(const Tensor& self, const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim,
                   Dtype dtype) {
  return self.norm(p, dim, keepdim, dtype);
}

/// One dimension, or several in braces.
struct Dims {
  Dims(int64_t dim) : values{dim} {}
  Dims(std::initializer_list<int64_t> dims) : values(dims) {}
  Dims(const std::vector<int64_t>& dims) : values(dims) {}

  DimVector values;
};

/// `p` is the order of the norm, `dim` the dimensions that it covers, and `eps` a lower bound on the divisor.
struct NormalizeOptions {
  double p = 2;
  Dims dim = 1;
  double eps = 1e-12;
};

/// Returns `input / max(norm, eps)`, where the p-norm is taken along `options.dim`.
Tensor normalize(const Tensor& input, const NormalizeOptions& options = {});

/// Returns the cosine of the angle between the vectors of `x1` and `x2` along `dim`, which the result omits.
/// A norm below `eps` is replaced by `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);

/// Compute `exp(x) / sum(exp(x))` along `dim`, or its logarithm, without overflow. `dtype`
/// converts the input first.
inline Tensor softmax(const Tensor& self, int64_t dim, std::optional<Dtype> dtype = {}) {
  return self.softmax(dim, dtype);
}
inline Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<Dtype> dtype = {}) {
  return self.log_softmax(dim, dtype);
}

}  // namespace tenon
