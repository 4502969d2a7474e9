// Operators that move elements into a new tensor. Indices run from 0; one out of range is an error.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

inline Tensor clone(const Tensor& self, std::optional<MemoryFormat> format = {}) {
  return self.clone(format);
}

/// Joins tensors along an existing dimension, or along a new one.
Tensor cat(TensorList tensors, int64_t dim = 0);
Tensor stack(TensorList tensors, int64_t dim = 0);

/// `pad` holds a (before, after) pair for each dimension from the last backwards. Negative amounts crop.
Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, const Scalar& value = 0);

/// The slices along `dim` that the 1-dimensional `index` lists.
inline Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  return self.index_select(dim, index);
}
/// Adds `alpha` times each slice of `source` to the slice that `index` names.
inline Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                        const Scalar& alpha = 1) {
  return self.index_add(dim, index, source, alpha);
}
/// For dim 1: `out[i][j] = self[i][index[i][j]]`.
inline Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, bool sparse_grad = false) {
  return self.gather(dim, index, sparse_grad);
}
/// The elements where `mask` holds, as a vector.
inline Tensor masked_select(const Tensor& self, const Tensor& mask) { return self.masked_select(mask); }
/// For dim 1: `out[i][index[i][j]] = src[i][j]`, in the order of j.
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return self.scatter(dim, index, src);
}
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return self.scatter(dim, index, value);
}
/// For dim 1: `out[i][index[i][j]] += src[i][j]`, in the order of j.
inline Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return self.scatter_add(dim, index, src);
}

}  // namespace tenon
