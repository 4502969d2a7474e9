// Sorting and searching. NaN counts as the largest value. Among equal values, the one with the
// lowest index comes first.
#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// Returns the values sorted along `dim` and their original indices, both in the shape of `self`. Every sort
/// is stable, even if `stable` is false.
inline std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1, bool descending = false) {
  return self.sort(dim, descending);
}
inline std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> stable, int64_t dim = -1,
                                       bool descending = false) {
  return self.sort(stable, dim, descending);
}
template <std::same_as<bool> Bool>
std::tuple<Tensor, Tensor> sort(const Tensor& self, Bool stable, int64_t dim = -1, bool descending = false) {
  return self.sort(stable, dim, descending);
}

/// Returns only the indices that `sort` would return.
inline Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false) {
  return self.argsort(dim, descending);
}
template <std::same_as<bool> Bool>
Tensor argsort(const Tensor& self, Bool stable, int64_t dim = -1, bool descending = false) {
  return self.argsort(stable, dim, descending);
}

/// Returns the `k` largest or smallest values along `dim`, and their indices. The values are always sorted,
/// even if `sorted` is false.
inline std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim = -1, bool largest = true,
                                       bool sorted = true) {
  return self.topk(k, dim, largest, sorted);
}

/// Returns the median of all elements, or the medians along `dim` and their indices. For an even count, the
/// median is the lower of the two middle values. It is NaN if any value is NaN.
inline Tensor median(const Tensor& self) { return self.median(); }
inline std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim = false) {
  return self.median(dim, keepdim);
}

/// Returns the quantile `q` along `dim`, or of all elements. If `q` is a vector, the result has an extra
/// first dimension with one entry for each quantile. `interpolation` is "linear", "lower", "higher",
/// "midpoint" or "nearest".
inline Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim = {},
                       bool keepdim = false, std::string_view interpolation = "linear") {
  return self.quantile(q, dim, keepdim, interpolation);
}
inline Tensor quantile(const Tensor& self, double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                       std::string_view interpolation = "linear") {
  return self.quantile(q, dim, keepdim, interpolation);
}

/// Returns the indices of the nonzero elements, in row-major order, as a [count, self.dim()] tensor.
inline Tensor nonzero(const Tensor& self) { return self.nonzero(); }

/// Selects what `unique` compares, and which optional results it computes.
struct UniqueOptions {
  /// Ignored: the values are always sorted.
  bool sorted = true;
  bool return_inverse = false;
  bool return_counts = false;
  /// Compare whole slices along this dimension, not single elements.
  std::optional<int64_t> dim = {};
};

/// Returns a sorted vector of the distinct values. Every NaN counts as a distinct value.
Tensor unique(const Tensor& input);
/// Returns the distinct values, the index of each input element among them, and the count of each value. The
/// indices and the counts are undefined tensors unless the options request them.
std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& input, const UniqueOptions& options);

/// Returns, in the shape of `self`, the index at which each value would be inserted into the last dimension
/// of `sorted_sequence` to keep it sorted. A value goes before equal elements, or after them if `right` is
/// true or `side` is "right". For an unsorted sequence, pass the indices that sort it as `sorter`.
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const OptionalTensor& sorter = {});
Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const OptionalTensor& sorter = {});

/// Returns a bool tensor in the shape of `elements` that says whether each element occurs in `test_elements`.
/// `invert` negates the result, and `assume_unique` is ignored.
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Tensor& elements, const Scalar& test_element, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);

/// Counts how often each integer from 0 upward occurs in the vector `self`. With `weights`, which has one
/// entry for each element, it sums the weights instead of counting.
inline Tensor bincount(const Tensor& self, const OptionalTensor& weights = {}, int64_t minlength = 0) {
  return self.bincount(weights, minlength);
}

}  // namespace tenon
