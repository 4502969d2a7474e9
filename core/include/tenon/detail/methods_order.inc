// Tensor's sorting and searching methods; tenon/order.h has the matching functions. Defined in the
// ops layer. The overloads whose first parameter is `stable` are templates, so that `sort(true)` is
// never read as dimension 1.

/// `sort` returns the values sorted along `dim` and their original indices, and `argsort` returns only the
/// indices. Every sort is stable.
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
/// Returns the `k` largest or smallest values along `dim`, and their indices. The values are always sorted,
/// even if `sorted` is false.
std::tuple<Tensor, Tensor> topk(int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true) const;
/// Returns the median of all elements, or the medians along `dim` and their indices. For an even count, the
/// median is the lower of the two middle values.
Tensor median() const;
std::tuple<Tensor, Tensor> median(int64_t dim, bool keepdim = false) const;
/// Returns the quantile `q` along `dim`, or of all elements. If `q` is a vector, the result has an extra
/// first dimension with one entry for each quantile.
Tensor quantile(const Tensor& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear") const;
Tensor quantile(double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                std::string_view interpolation = "linear") const;
/// Returns the indices of the nonzero elements as a [count, dim()] tensor.
Tensor nonzero() const;
/// Counts how often each integer from 0 upward occurs in this vector. With `weights`, which has one entry for
/// each element, it sums the weights instead of counting.
Tensor bincount() const;
Tensor bincount(const OptionalTensor& weights, int64_t minlength = 0) const;
