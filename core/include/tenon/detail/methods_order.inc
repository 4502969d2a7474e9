// Tensor's sorting and searching; tenon/order.h has the matching functions. Defined in the ops layer.
// The forms that begin with `stable` are templates, so that `sort(true)` is never read as dimension 1.

/// The values and their indices, or the indices alone. Every sort is stable.
std::tuple<Tensor, Tensor> sort(int64_t dim = -1, bool descending = false) const;
std::tuple<Tensor, Tensor> sort(std::optional<bool> stable, int64_t dim = -1, bool descending = false) const;
template <std::same_as<bool> Bool>
std::tuple<Tensor, Tensor> sort(Bool /*stable*/, int64_t dim = -1, bool descending = false) const {
  return sort(dim, descending);
}
Tensor argsort(int64_t dim = -1, bool descending = false) const;
template <std::same_as<bool> Bool>
Tensor argsort(Bool /*stable*/, int64_t dim = -1, bool descending = false) const {
  return argsort(dim, descending);
}
/// The values and their indices, in order whatever `sorted` says.
std::tuple<Tensor, Tensor> topk(int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true) const;
/// Of two middle values, the lower.
Tensor median() const;
std::tuple<Tensor, Tensor> median(int64_t dim, bool keepdim = false) const;
/// A vector `q` adds a first dimension.
Tensor quantile(const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear") const;
Tensor quantile(double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear") const;
/// [count, rank]: the indices of the elements that are not 0.
Tensor nonzero() const;
/// How often each integer from 0 on occurs in this vector, or the sum of its weights.
Tensor bincount() const;
Tensor bincount(const OptionalTensor& weights, int64_t minlength = 0) const;
