// LibTorch's names for short combinations of other operators.
#pragma once

#include <string_view>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// The methods of these names.
inline int64_t numel(const Tensor& self) { return self.numel(); }
inline bool is_floating_point(const Tensor& self) { return self.is_floating_point(); }

/// Other names for `expand`, `transpose` and `cat`.
inline Tensor broadcast_to(const Tensor& self, IntArrayRef size) { return self.broadcast_to(size); }
inline Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1) {
  return self.swapaxes(axis0, axis1);
}
Tensor concat(TensorList tensors, int64_t dim = 0);

/// `cat` along the first dimension, with vectors as rows; and along the second, or the only one.
Tensor vstack(TensorList tensors);
Tensor hstack(TensorList tensors);
/// `repeat`, where `dims` may leave out leading ones.
inline Tensor tile(const Tensor& self, IntArrayRef dims) { return self.tile(dims); }
/// Views of the vectors, each spread over the grid of all. "xy" swaps the first two axes.
std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing = "ij");

/// A copy of a matrix's diagonal, or the matrix with a vector on that diagonal.
inline Tensor diag(const Tensor& self, int64_t diagonal = 0) { return self.diag(diagonal); }
/// The sum of a matrix's diagonal.
inline Tensor trace(const Tensor& self) { return self.trace(); }
/// A matrix times a vector.
inline Tensor mv(const Tensor& self, const Tensor& vec) { return self.mv(vec); }

/// As int64, over those dimensions or over all.
inline Tensor count_nonzero(const Tensor& self, IntArrayRef dim) { return self.count_nonzero(dim); }
inline Tensor count_nonzero(const Tensor& self, int64_t dim) { return self.count_nonzero(dim); }
inline Tensor count_nonzero(const Tensor& self, std::optional<int64_t> dim = {}) {
  return self.count_nonzero(dim);
}
/// Each element less the one before it, `n` times over, after joining the three tensors along `dim`.
Tensor diff(const Tensor& self, int64_t n = 1, int64_t dim = -1, const OptionalTensor& prepend = {},
            const OptionalTensor& append = {});

/// The elements at those row-major positions, in the shape of `index`.
inline Tensor take(const Tensor& self, const Tensor& index) { return self.take(index); }
/// A copy in which the slices that a vector of indices names along `dim` are `value`, or those of `source`.
inline Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return self.index_fill(dim, index, value);
}
inline Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  return self.index_fill(dim, index, value);
}
inline Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return self.index_copy(dim, index, source);
}

}  // namespace tenon
