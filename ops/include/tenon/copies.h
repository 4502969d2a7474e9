// Operators that move elements into a new tensor. Indices run from 0; one out of range is an error.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// By default the copy's dimensions keep their order in memory.
inline Tensor clone(const Tensor& self, std::optional<MemoryFormat> format = {}) {
  return self.clone(format);
}
/// One value everywhere: in a copy, or with `_` in place. A tensor `value` must have no dimensions.
inline Tensor fill(const Tensor& self, const Scalar& value) { return self.clone().fill_(value); }
inline Tensor fill(const Tensor& self, const Tensor& value) { return self.clone().fill_(value); }
inline Tensor& fill_(const Tensor& self, const Scalar& value) { return self.fill_(value); }
inline Tensor& fill_(const Tensor& self, const Tensor& value) { return self.fill_(value); }
inline Tensor& zero_(const Tensor& self) { return self.zero_(); }

/// Joins tensors along an existing dimension, or along a new one.
Tensor cat(TensorList tensors, int64_t dim = 0);
Tensor stack(TensorList tensors, int64_t dim = 0);

/// `pad` holds a (before, after) pair for each dimension from the last backwards. Negative amounts crop.
Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, const Scalar& value = 0);
/// Stacks sequences [length, ...] of any lengths as [longest, batch, ...]. `padding_side` is "right" or
/// "left".
Tensor pad_sequence(TensorList sequences, bool batch_first = false, double padding_value = 0,
                    std::string_view padding_side = "right");

/// Each slice along `dim`, or each element, as many times as `repeats` says.
inline Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim = {},
                                std::optional<int64_t> output_size = {}) {
  return self.repeat_interleave(repeats, dim, output_size);
}
inline Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim = {},
                                std::optional<int64_t> output_size = {}) {
  return self.repeat_interleave(repeats, dim, output_size);
}
/// Each index i, `repeats[i]` times.
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size = {});

/// Reverses each listed dimension.
inline Tensor flip(const Tensor& self, IntArrayRef dims) { return self.flip(dims); }
/// Without `dims`, it rolls the flattened elements.
inline Tensor roll(const Tensor& self, IntArrayRef shifts, IntArrayRef dims = {}) {
  return self.roll(shifts, dims);
}
/// Zeroes what lies above, or below, a diagonal of the last two dimensions.
inline Tensor tril(const Tensor& self, int64_t diagonal = 0) { return self.tril(diagonal); }
inline Tensor triu(const Tensor& self, int64_t diagonal = 0) { return self.triu(diagonal); }

/// From [..., C * r * r, H, W] to [..., C, H * r, W * r], and back.
Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor);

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
/// gather, with `self` and `indices` broadcast in the other dimensions; without `dim`, of the flat elements.
inline Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim = {}) {
  return self.take_along_dim(indices, dim);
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

/// `reduce` is "add" or "multiply".
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce) {
  return self.scatter(dim, index, src, reduce);
}
inline Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value,
                      std::string_view reduce) {
  return self.scatter(dim, index, value, reduce);
}
/// `reduce` is "sum", "prod", "mean", "amax" or "amin". An element that no index names keeps its value.
inline Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                             std::string_view reduce, bool include_self = true) {
  return self.scatter_reduce(dim, index, src, reduce, include_self);
}

/// int64 [..., num_classes], with a 1 at each class index. By default the largest index is the last class.
Tensor one_hot(const Tensor& self, int64_t num_classes = -1);

}  // namespace tenon
