// Sorting. NaN counts as the largest value, and of equal values the one with the lowest index comes first.
#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// The values and their indices. Every sort is stable, whatever `stable` says.
inline std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1, bool descending = false) {
  return self.sort(dim, descending);
}
inline std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> stable, int64_t dim,
                                       bool descending = false) {
  return self.sort(stable, dim, descending);
}
template <std::same_as<bool> Bool>
std::tuple<Tensor, Tensor> sort(const Tensor& self, Bool stable, int64_t dim = -1, bool descending = false) {
  return self.sort(stable, dim, descending);
}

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

/// [count, rank]: the indices of the elements that are not 0, in row-major order.
inline Tensor nonzero(const Tensor& self) { return self.nonzero(); }

}  // namespace tenon
