// Sorting and searching. NaN counts as the largest value, and of equal values the one with the lowest index
// comes first.
#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// The values and their indices. Every sort is stable, whatever `stable` says.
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

/// The indices of `sort` alone.
inline Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false) {
  return self.argsort(dim, descending);
}
template <std::same_as<bool> Bool>
Tensor argsort(const Tensor& self, Bool stable, int64_t dim = -1, bool descending = false) {
  return self.argsort(stable, dim, descending);
}

/// The `k` largest or smallest values along `dim`, always in order, and their indices.
inline std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim = -1, bool largest = true,
                                       bool sorted = true) {
  return self.topk(k, dim, largest, sorted);
}

/// Of two middle values, the lower. It is NaN if any value is.
inline Tensor median(const Tensor& self) { return self.median(); }
inline std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim = false) {
  return self.median(dim, keepdim);
}

/// A vector `q` adds a first dimension. `interpolation` is "linear", "lower", "higher", "midpoint" or
/// "nearest".
inline Tensor quantile(const Tensor& self, const Tensor& q, std::optional<int64_t> dim = {},
                       bool keepdim = false, std::string_view interpolation = "linear") {
  return self.quantile(q, dim, keepdim, interpolation);
}
inline Tensor quantile(const Tensor& self, double q, std::optional<int64_t> dim = {}, bool keepdim = false,
                       std::string_view interpolation = "linear") {
  return self.quantile(q, dim, keepdim, interpolation);
}

/// [count, rank]: the indices of the elements that are not 0, in row-major order.
inline Tensor nonzero(const Tensor& self) { return self.nonzero(); }

/// What `unique` compares, and which of its further results it computes.
struct UniqueOptions {
  /// The values come sorted either way.
  bool sorted = true;
  bool return_inverse = false;
  bool return_counts = false;
  /// Compare whole slices along this dimension, not single elements.
  std::optional<int64_t> dim = {};
};

/// The distinct values, in order. No NaN equals another.
Tensor unique(const Tensor& input);
/// The distinct values; where each of the input's lies among them; and how often each occurs.
/// The last two are undefined unless the options ask for them.
std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& input, const UniqueOptions& options);

/// Where each value would go in the last dimension of `sorted_sequence`: before its equals, or after them if
/// `right` is set or `side` is "right". `sorter` holds the indices that sort a sequence that is not sorted.
Tensor searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const OptionalTensor& sorter = {});
Tensor searchsorted(const Tensor& sorted_sequence, const Scalar& self, bool out_int32 = false,
                    bool right = false, std::optional<std::string_view> side = {},
                    const OptionalTensor& sorter = {});

/// Whether each element occurs among `test_elements`, or with `invert` does not. `assume_unique` is ignored.
Tensor isin(const Tensor& elements, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Tensor& elements, const Scalar& test_element, bool assume_unique = false,
            bool invert = false);
Tensor isin(const Scalar& element, const Tensor& test_elements, bool assume_unique = false,
            bool invert = false);

/// How often each integer from 0 on occurs in a vector, or the sum of its weights.
inline Tensor bincount(const Tensor& self, const OptionalTensor& weights = {}, int64_t minlength = 0) {
  return self.bincount(weights, minlength);
}

}  // namespace tenon
