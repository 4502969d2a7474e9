// Tensor's reductions; tenon/reductions.h has the matching functions. Defined in the ops layer.

Tensor sum(std::optional<Dtype> dtype = std::nullopt) const;
Tensor sum(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
/// Sums away the dimensions along which `size` would broadcast to this tensor.
Tensor sum_to_size(IntArrayRef size) const;
Tensor mean(std::optional<Dtype> dtype = std::nullopt) const;
Tensor mean(OptionalIntArrayRef dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
Tensor prod(std::optional<Dtype> dtype = std::nullopt) const;
Tensor prod(int64_t dim, bool keepdim = false, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumsum(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumsum_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor cumprod(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor& cumprod_(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;

#define TENON_SPREAD_METHODS(name)                                                             \
  Tensor name(bool unbiased = true) const;                                                     \
  Tensor name(int dim) const;                                                                  \
  Tensor name(OptionalIntArrayRef dim, bool unbiased, bool keepdim = false) const;             \
  Tensor name(OptionalIntArrayRef dim, const std::optional<Scalar>& correction = std::nullopt, \
              bool keepdim = false) const;
TENON_SPREAD_METHODS(var)
TENON_SPREAD_METHODS(std)
#undef TENON_SPREAD_METHODS

#define TENON_EXTREME_METHODS(name)                                         \
  Tensor name() const;                                                      \
  Tensor name(const Tensor& other) const;                                   \
  std::tuple<Tensor, Tensor> name(int64_t dim, bool keepdim = false) const; \
  Tensor a##name(IntArrayRef dim = {}, bool keepdim = false) const;         \
  Tensor arg##name(std::optional<int64_t> dim = std::nullopt, bool keepdim = false) const;
TENON_EXTREME_METHODS(max)
TENON_EXTREME_METHODS(min)
#undef TENON_EXTREME_METHODS

Tensor all() const;
Tensor all(int64_t dim, bool keepdim = false) const;
Tensor all(OptionalIntArrayRef dim, bool keepdim = false) const;
Tensor any() const;
Tensor any(int64_t dim, bool keepdim = false) const;
Tensor any(OptionalIntArrayRef dim, bool keepdim = false) const;
Tensor logsumexp(IntArrayRef dim, bool keepdim = false) const;
Tensor norm(const Scalar& p = 2) const;
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim = false) const;
template <std::same_as<Dtype> Type>
Tensor norm(const std::optional<Scalar>& p, Type dtype) const {
  return norm(p, {}, false, dtype);
}
Tensor norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim, Dtype dtype) const;
Tensor softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
Tensor log_softmax(int64_t dim, std::optional<Dtype> dtype = std::nullopt) const;
