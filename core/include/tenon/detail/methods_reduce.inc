// Tensor's reductions; tenon/reductions.h has the matching functions. Defined in the ops layer.

/// Sums all elements, or along `dim`. Integer and bool inputs give int64. In every method of this file, a
/// `dtype` argument converts the input first.
Tensor sum(std::optional<Dtype> dtype = std::nullopt) const;
Tensor sum(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
/// Reduces this tensor to the shape `size`, by summing over the dimensions along which
/// `size` would be broadcast.
Tensor sum_to_size(IntArrayRef size) const;
/// Averages all elements, or along `dim`. The input, after any conversion to `dtype`, must be floating point.
Tensor mean(std::optional<Dtype> dtype = std::nullopt) const;
Tensor mean(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
/// Compute the product, the cumulative sum or the cumulative product. Integer and bool inputs give int64.
Tensor prod(std::optional<Dtype> dtype = std::nullopt) const;
Tensor prod(int64_t dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumsum(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumsum_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumprod(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumprod_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;

// `var` and `std` divide by n - correction. The correction is 1 by default, and
// `unbiased = false` makes it 0.
#define TENON_SPREAD_METHODS(name)                                                             \
  Tensor name(bool unbiased = true) const;                                                     \
  Tensor name(int dim) const;                                                                  \
  Tensor name(OptionalIntArrayRef dim, bool unbiased, bool keepdim = false) const;             \
  Tensor name(OptionalIntArrayRef dim, const std::optional<Scalar>& correction = std::nullopt, \
              bool keepdim = false) const;
TENON_SPREAD_METHODS(var)
TENON_SPREAD_METHODS(std)
#undef TENON_SPREAD_METHODS

// Declares max, amax and argmax, and min, amin and argmin. Given a dimension, `max` and `min` return both the
// values and their indices.
#define TENON_EXTREME_METHODS(name)                                         \
  Tensor name() const;                                                      \
  Tensor name(const Tensor& other) const;                                   \
  std::tuple<Tensor, Tensor> name(int64_t dim, bool keepdim = false) const; \
  Tensor a##name(IntArrayRef dim = {}, bool keepdim = false) const;         \
  Tensor arg##name(std::optional<int64_t> dim = std::nullopt, bool keepdim = false) const;
TENON_EXTREME_METHODS(max)
TENON_EXTREME_METHODS(min)
#undef TENON_EXTREME_METHODS

/// Test whether every element or any element is nonzero, over the whole tensor or along `dim`.
Tensor all() const;
Tensor all(int64_t dim, bool keepdim = false) const;
Tensor all(OptionalIntArrayRef dim, bool keepdim = false) const;
Tensor any() const;
Tensor any(int64_t dim, bool keepdim = false) const;
Tensor any(OptionalIntArrayRef dim, bool keepdim = false) const;
/// Computes `log(sum(exp(x)))` along `dim`. The maximum is subtracted first, so that `exp` does not overflow.
Tensor logsumexp(IntArrayRef dim, bool keepdim = false) const;
/// The same as a running sum.
Tensor logcumsumexp(int64_t dim) const;
/// Computes the vector p-norm; a matrix is treated as a vector of its elements. `p` defaults to 2.
Tensor norm(const Scalar& p = 2) const;
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim = false) const;
template <std::same_as<Dtype> Type>
Tensor norm(const std::optional<Scalar>& p, Type dtype) const {
  return norm(p, {}, false, dtype);
}
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim, Dtype dtype) const;
/// Compute the softmax along `dim`, or its logarithm. The input must be floating point, and the result
/// has the input's shape.
Tensor softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor log_softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
