// Views share their input's memory, so a write through one changes the other; autograd follows such writes.
#pragma once

#include <optional>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// Change the shape. The result is a view if the strides allow one, and otherwise a copy; `unflatten` always
/// returns a view. One size may be -1, and is then inferred.
inline Tensor reshape(const Tensor& self, IntArrayRef shape) { return self.reshape(shape); }
inline Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1) {
  return self.flatten(start_dim, end_dim);
}
inline Tensor unflatten(const Tensor& self, int64_t dim, IntArrayRef sizes) {
  return self.unflatten(dim, sizes);
}

/// Removes all dimensions of size 1, or only those among `dim`.
inline Tensor squeeze(const Tensor& self) { return self.squeeze(); }
inline Tensor squeeze(const Tensor& self, int64_t dim) { return self.squeeze(dim); }
inline Tensor squeeze(const Tensor& self, IntArrayRef dim) { return self.squeeze(dim); }
/// Inserts a dimension of size 1, which becomes dimension `dim` of the result.
inline Tensor unsqueeze(const Tensor& self, int64_t dim) { return self.unsqueeze(dim); }

/// Reorders the dimensions, so that dimension i of the result is dimension `dims[i]` of `self`.
inline Tensor permute(const Tensor& self, IntArrayRef dims) { return self.permute(dims); }
/// Swaps two dimensions.
inline Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) { return self.transpose(dim0, dim1); }
/// Moves the dimensions `source` to the positions `destination`. The other dimensions keep their order.
inline Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
  return self.movedim(source, destination);
}
inline Tensor movedim(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  return self.movedim(source, destination);
}
/// Transposes a matrix, and leaves a vector unchanged. Throws if `self` has more than two dimensions.
inline Tensor t(const Tensor& self) { return self.t(); }

/// Returns a view of `length` elements along `dim`, beginning at `start`. Throws if the
/// range is out of bounds.
inline Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  return self.narrow(dim, start, length);
}
inline Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  return self.narrow(dim, start, length);
}
/// Returns the slice at `index` along `dim`, without that dimension. A negative index counts from the end.
inline Tensor select(const Tensor& self, int64_t dim, int64_t index) { return self.select(dim, index); }
/// Returns the view that Python's `start:end:step` selects along `dim`. The bounds are clamped to the size,
/// and the step must be positive.
inline Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                    std::optional<int64_t> end = {}, int64_t step = 1) {
  return self.slice(dim, start, end, step);
}
/// Splits `self` along `dim` into views of `split_size` elements, of which the last may be shorter, or into
/// views of `split_sizes`, which must sum to the dimension's size.
inline std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0) {
  return self.split(split_size, dim);
}
inline std::vector<Tensor> split(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0) {
  return self.split(split_sizes, dim);
}
inline std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0) {
  return self.split_with_sizes(split_sizes, dim);
}
/// Splits `self` along `dim` into views of `ceil(size / chunks)` elements, so there may be
/// fewer than `chunks` views.
inline std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0) {
  return self.chunk(chunks, dim);
}
/// Returns every slice along `dim`, each without that dimension.
inline std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0) { return self.unbind(dim); }
/// Returns a view of the elements [i, i + offset] of `dim1` and `dim2`. Both dimensions are removed, and the
/// diagonal becomes the last dimension.
inline Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) {
  return self.diagonal(offset, dim1, dim2);
}

/// Returns a view with arbitrary sizes and strides, which must stay within the storage. `storage_offset`
/// counts from the start of the storage, not from the first element of `self`.
inline Tensor as_strided(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                         std::optional<int64_t> storage_offset = {}) {
  return self.as_strided(size, stride, storage_offset);
}

/// Returns a tensor that shares the memory of `self` but has no autograd history.
inline Tensor detach(const Tensor& self) { return self.detach(); }

}  // namespace tenon
