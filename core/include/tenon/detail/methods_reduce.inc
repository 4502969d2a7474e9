// Tensor's reductions; tenon/reductions.h has the matching functions. Defined in the ops layer.

/// Integers and bools give int64. Here and below, a `dtype` converts the input first.
Tensor sum(std::optional<Dtype> dtype = std::nullopt) const;
Tensor sum(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
/// Sums away the dimensions along which `size` would broadcast to this tensor.
Tensor sum_to_size(IntArrayRef size) const;
/// Needs floating point.
Tensor mean(std::optional<Dtype> dtype = std::nullopt) const;
Tensor mean(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
/// Products, and running sums and products. Integers and bools give int64.
Tensor prod(std::optional<Dtype> dtype = std::nullopt) const;
Tensor prod(int64_t dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumsum(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumsum_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumprod(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumprod_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;

// var and std. They divide by n - correction, which is 1 by default or if `unbiased`.
#define TENON_SPREAD_METHODS(name)                                                             \
  Tensor name(bool unbiased = true) const;                                                     \
  Tensor name(int dim) const;                                                                  \
  Tensor name(OptionalIntArrayRef dim, bool unbiased, bool keepdim = false) const;             \
  Tensor name(OptionalIntArrayRef dim, const std::optional<Scalar>& correction = std::nullopt, \
              bool keepdim = false) const;
TENON_SPREAD_METHODS(var)
TENON_SPREAD_METHODS(std)
#undef TENON_SPREAD_METHODS

// max, amax and argmax, and the same for min. With a dimension, max gives values and indices.
#define TENON_EXTREME_METHODS(name)                                         \
  Tensor name() const;                                                      \
  Tensor name(const Tensor& other) const;                                   \
  std::tuple<Tensor, Tensor> name(int64_t dim, bool keepdim = false) const; \
  Tensor a##name(IntArrayRef dim = {}, bool keepdim = false) const;         \
  Tensor arg##name(std::optional<int64_t> dim = std::nullopt, bool keepdim = false) const;
TENON_EXTREME_METHODS(max)
TENON_EXTREME_METHODS(min)
#undef TENON_EXTREME_METHODS

/// Whether all elements, or any, are not 0.
Tensor all() const;
Tensor all(int64_t dim, bool keepdim = false) const;
Tensor all(OptionalIntArrayRef dim, bool keepdim = false) const;
Tensor any() const;
Tensor any(int64_t dim, bool keepdim = false) const;
Tensor any(OptionalIntArrayRef dim, bool keepdim = false) const;
/// Shifted by the maximum, so that it does not overflow.
Tensor logsumexp(IntArrayRef dim, bool keepdim = false) const;
/// The vector p-norm, also of a matrix. An absent `p` is 2.
Tensor norm(const Scalar& p = 2) const;
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim = false) const;
template <std::same_as<Dtype> Type>
Tensor norm(const std::optional<Scalar>& p, Type dtype) const {
  return norm(p, {}, false, dtype);
}
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim, Dtype dtype) const;
/// Need floating point, and keep the shape.
Tensor softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor log_softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
