// Operators that copy elements into a new tensor. Indices start at 0, and an index out of range is an error.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// Returns a differentiable copy. By default the copy's dimensions keep their order in memory.
inline Tensor clone(const Tensor& self, std::optional<MemoryFormat> format = {}) {
  return self.clone(format);
}
/// Set every element to one value: `fill` in a copy, and `fill_` and `zero_` in place. A tensor `value`
/// must be 0-dimensional.
inline Tensor fill(const Tensor& self, const Scalar& value) { return self.clone().fill_(value); }
inline Tensor fill(const Tensor& self, const Tensor& value) { return self.clone().fill_(value); }
inline Tensor& fill_(const Tensor& self, const Scalar& value) { return self.fill_(value); }
inline Tensor& fill_(const Tensor& self, const Tensor& value) { return self.fill_(value); }
inline Tensor& zero_(const Tensor& self) { return self.zero_(); }

/// `cat` joins tensors along the existing dimension `dim`; their other sizes must match. `stack` joins
/// tensors of one shape along a new dimension `dim`.
Tensor cat(TensorList tensors, int64_t dim = 0);
Tensor stack(TensorList tensors, int64_t dim = 0);

/// Pads `self` with `value`. `pad` holds a (before, after) pair for each padded dimension, starting from the
/// last dimension. Negative amounts crop.
Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, const Scalar& value = 0);
/// Pads sequences [length, ...] of different lengths to the longest, and stacks them as
/// [longest, batch, ...], or as [batch, longest, ...] with `batch_first`.
/// `padding_side` is "right" or "left".
Tensor pad_sequence(TensorList sequences, bool batch_first = false, double padding_value = 0,
                    std::string_view padding_side = "right");

/// Repeats each slice along `dim` consecutively. `repeats` is one count for all slices, or a vector with a
/// count for each. Without `dim`, the tensor is flattened first.
inline Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim = {},
                                std::optional<int64_t> output_size = {}) {
  return self.repeat_interleave(repeats, dim, output_size);
}
inline Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim = {},
                                std::optional<int64_t> output_size = {}) {
  return self.repeat_interleave(repeats, dim, output_size);
}
/// Returns a vector in which each index i appears `repeats[i]` times.
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size = {});

/// Reverses each listed dimension.
inline Tensor flip(const Tensor& self, IntArrayRef dims) { return self.flip(dims); }
/// Shifts the elements cyclically along `dims`. Without `dims`, it shifts the flattened elements
/// and restores the shape.
inline Tensor roll(const Tensor& self, IntArrayRef shifts, IntArrayRef dims = {}) {
  return self.roll(shifts, dims);
}
/// `tril` zeroes the elements above a diagonal of the last two dimensions, and `triu` zeroes those below it.
inline Tensor tril(const Tensor& self, int64_t diagonal = 0) { return self.tril(diagonal); }
inline Tensor triu(const Tensor& self, int64_t diagonal = 0) { return self.triu(diagonal); }

/// `pixel_shuffle` rearranges [..., C * r * r, H, W] into [..., C, H * r, W * r], where r is the factor.
/// `pixel_unshuffle` is its inverse.
Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor);

/// Returns the slices along `dim` that the vector `index` lists. The result has one slice for each index.
inline Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  return self.index_select(dim, index);
}
/// Returns a copy of `self` in which `alpha` times slice i of `source` is added to slice
/// `index[i]`, along `dim`.
inline Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                        const Scalar& alpha = 1) {
  return self.index_add(dim, index, source, alpha);
}
/// Picks elements along `dim`, and returns them in the shape of `index`. For dim
/// 1, `out[i][j] = self[i][index[i][j]]`.
inline Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, bool sparse_grad = false) {
  return self.gather(dim, index, sparse_grad);
}
/// Like `gather`, but `self` and `indices` broadcast in the other dimensions. Without `dim`,
/// both are flattened first.
inline Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim = {}) {
  return self.take_along_dim(indices, dim);
}
/// Returns a vector of the elements at which the bool tensor `mask` is true.
inline Tensor masked_select(const Tensor& self, const Tensor& mask) { return self.masked_select(mask); }
/// Returns a copy of `self` with values written at `index` along `dim`. For dim 1,
/// `out[i][index[i][j]] = src[i][j]`. The writes happen in the order of j, so the last one wins.
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return self.scatter(dim, index, src);
}
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return self.scatter(dim, index, value);
}
/// Returns a copy of `self` with `src` added at `index` along `dim`. For dim 1,
/// `out[i][index[i][j]] += src[i][j]`, in the order of j.
inline Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src) {
  return self.scatter_add(dim, index, src);
}

/// Like `scatter`, but combines each value with the existing element. `reduce` is "add" or "multiply".
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce) {
  return self.scatter(dim, index, src, reduce);
}
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                      std::string_view reduce) {
  return self.scatter(dim, index, value, reduce);
}
/// Like `scatter`, but reduces the values that go to one element, together with the element itself if
/// `include_self` is true. `reduce` is "sum", "prod", "mean", "amax" or "amin". An element that no index
/// selects keeps its value.
inline Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                             std::string_view reduce, bool include_self = true) {
  return self.scatter_reduce(dim, index, src, reduce, include_self);
}

/// Encodes class indices [...] as an int64 tensor [..., num_classes] with a 1 at each index. By default
/// `num_classes` is the largest index plus 1.
Tensor one_hot(const Tensor& self, int64_t num_classes = -1);

}  // namespace tenon
