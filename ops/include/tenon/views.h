// Views share their input's memory, so a write through one changes the other; autograd follows such writes.
#pragma once

#include <optional>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A view where the strides allow one, and a copy otherwise; unflatten is always a view. One size may be -1.
inline Tensor reshape(const Tensor& self, IntArrayRef shape) { return self.reshape(shape); }
inline Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1) {
  return self.flatten(start_dim, end_dim);
}
inline Tensor unflatten(const Tensor& self, int64_t dim, IntArrayRef sizes) {
  return self.unflatten(dim, sizes);
}

/// Remove dimensions of size 1: all, or those among the listed ones.
inline Tensor squeeze(const Tensor& self) { return self.squeeze(); }
inline Tensor squeeze(const Tensor& self, int64_t dim) { return self.squeeze(dim); }
inline Tensor squeeze(const Tensor& self, IntArrayRef dim) { return self.squeeze(dim); }
/// Adds a dimension of size 1, which is `dim` of the result.
inline Tensor unsqueeze(const Tensor& self, int64_t dim) { return self.unsqueeze(dim); }

/// Dimension i of the result is `dims[i]` of `self`.
inline Tensor permute(const Tensor& self, IntArrayRef dims) { return self.permute(dims); }
/// Swaps two dimensions.
inline Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) { return self.transpose(dim0, dim1); }
/// The dimensions that are not moved keep their order.
inline Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
  return self.movedim(source, destination);
}
inline Tensor movedim(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  return self.movedim(source, destination);
}
/// Transposes a matrix, and leaves a vector as it is. Throws above two dimensions.
inline Tensor t(const Tensor& self) { return self.t(); }

/// `length` elements from `start` on. Throws unless they all exist.
inline Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  return self.narrow(dim, start, length);
}
inline Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  return self.narrow(dim, start, length);
}
/// Removes the dimension. A negative index counts from the end.
inline Tensor select(const Tensor& self, int64_t dim, int64_t index) { return self.select(dim, index); }
/// Python's `start:end:step`, with the bounds clamped. The step must be positive.
inline Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                    std::optional<int64_t> end = {}, int64_t step = 1) {
  return self.slice(dim, start, end, step);
}
/// Pieces of one size, of which the last may be shorter; or of the listed sizes, which must add up.
inline std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0) {
  return self.split(split_size, dim);
}
inline std::vector<Tensor> split(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0) {
  return self.split(split_sizes, dim);
}
inline std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0) {
  return self.split_with_sizes(split_sizes, dim);
}
/// Splits by `ceil(size / chunks)`, so there may be fewer pieces than `chunks`.
inline std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0) {
  return self.chunk(chunks, dim);
}
/// Every slice along `dim`, without that dimension.
inline std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0) { return self.unbind(dim); }
/// The elements [i, i + offset] of two dimensions, along a new last one.
inline Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) {
  return self.diagonal(offset, dim1, dim2);
}

/// Any layout within the storage. The offset counts from the start of the storage.
inline Tensor as_strided(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                         std::optional<int64_t> storage_offset = {}) {
  return self.as_strided(size, stride, storage_offset);
}

/// The same memory, without history.
inline Tensor detach(const Tensor& self) { return self.detach(); }

}  // namespace tenon
