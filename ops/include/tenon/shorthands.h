// LibTorch's names for short combinations of other operators.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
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

/// Other names for `movedim`, `nonzero` and `div`.
inline Tensor moveaxis(const Tensor& self, int64_t source, int64_t destination) {
  return self.moveaxis(source, destination);
}
inline Tensor moveaxis(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  return self.moveaxis(source, destination);
}
inline Tensor argwhere(const Tensor& self) { return self.argwhere(); }
inline Tensor true_divide(const Tensor& self, const Tensor& other) { return self.true_divide(other); }
inline Tensor true_divide(const Tensor& self, const Scalar& other) { return self.true_divide(other); }

/// The elements as a contiguous vector: a view if they lie that way, and else a copy.
inline Tensor ravel(const Tensor& self) { return self.ravel(); }

/// Views: of nearly equal lengths, the longer ones first; or cut before each index.
inline std::vector<Tensor> tensor_split(const Tensor& self, int64_t sections, int64_t dim = 0) {
  return self.tensor_split(sections, dim);
}
inline std::vector<Tensor> tensor_split(const Tensor& self, IntArrayRef indices, int64_t dim = 0) {
  return self.tensor_split(indices, dim);
}

/// `flip` of the second dimension, and of the first.
inline Tensor fliplr(const Tensor& self) { return self.fliplr(); }
inline Tensor flipud(const Tensor& self) { return self.flipud(); }

/// A copy after `k` quarter turns from the first of `dims` toward the second.
inline Tensor rot90(const Tensor& self, int64_t k = 1, IntArrayRef dims = {0, 1}) {
  return self.rot90(k, dims);
}

/// Zeros, but for the last dimension of `self` on a diagonal of two new ones.
inline Tensor diag_embed(const Tensor& self, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) {
  return self.diag_embed(offset, dim1, dim2);
}

/// The Kronecker product.
inline Tensor kron(const Tensor& self, const Tensor& other) { return self.kron(other); }

/// A copy in which the elements where `mask` holds are the first ones of `source`, in row-major order.
inline Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return self.masked_scatter(mask, source);
}

/// Between degrees and radians.
inline Tensor deg2rad(const Tensor& self) { return self.deg2rad(); }
inline Tensor rad2deg(const Tensor& self) { return self.rad2deg(); }

/// The inverse of sigmoid. With `eps`, the input is first kept that far from 0 and 1.
inline Tensor logit(const Tensor& self, std::optional<double> eps = {}) { return self.logit(eps); }

/// `log(exp(self) + exp(other))` and `sqrt(self^2 + other^2)`, without overflow.
inline Tensor logaddexp(const Tensor& self, const Tensor& other) { return self.logaddexp(other); }
inline Tensor hypot(const Tensor& self, const Tensor& other) { return self.hypot(other); }

/// The running extreme, and where it was last met. NaN wins.
inline std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim) { return self.cummax(dim); }
inline std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim) { return self.cummin(dim); }

/// `amin` and `amax`.
inline std::tuple<Tensor, Tensor> aminmax(const Tensor& self, std::optional<int64_t> dim = {},
                                          bool keepdim = false) {
  return self.aminmax(dim, keepdim);
}

/// The k-th smallest value, counted from 1, and its index.
inline std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim = -1,
                                           bool keepdim = false) {
  return self.kthvalue(k, dim, keepdim);
}

/// Of the elements that are not NaN.
inline Tensor nansum(const Tensor& self, OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                     std::optional<Dtype> dtype = {}) {
  return self.nansum(dim, keepdim, dtype);
}
inline Tensor nanmean(const Tensor& self, OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                      std::optional<Dtype> dtype = {}) {
  return self.nanmean(dim, keepdim, dtype);
}

/// The p-norm of the difference.
inline Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p = 2) {
  return self.dist(other, p);
}

/// How many elements lie in each of equal bins from `min` to `max`; if those are equal, over the values'
/// range.
inline Tensor histc(const Tensor& self, int64_t bins = 100, const Scalar& min = 0, const Scalar& max = 0) {
  return self.histc(bins, min, max);
}

/// `self`, or a view of it with leading dimensions of size 1.
Tensor atleast_1d(const Tensor& self);
Tensor atleast_2d(const Tensor& self);

/// Views of the tensors in the shape to which all broadcast.
std::vector<Tensor> broadcast_tensors(TensorList tensors);

/// `hstack`, with vectors as columns.
Tensor column_stack(TensorList tensors);

/// The products of the elements, summed over the pairs of listed dimensions.
Tensor tensordot(const Tensor& self, const Tensor& other, IntArrayRef dims_self, IntArrayRef dims_other);

/// The p-norm of `x1 - x2 + eps` along the last dimension.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

/// `searchsorted` of each element in a vector of boundaries.
Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32 = false, bool right = false);

// `var` or `std`, and the mean.
#define TENON_SPREAD_AND_MEAN(name)                                                                         \
  inline std::tuple<Tensor, Tensor> name##_mean(const Tensor& self, OptionalIntArrayRef dim = std::nullopt, \
                                                const std::optional<Scalar>& correction = std::nullopt,     \
                                                bool keepdim = false) {                                     \
    return {self.name(dim, correction, keepdim), self.mean(dim, keepdim)};                                  \
  }                                                                                                         \
  inline std::tuple<Tensor, Tensor> name##_mean(const Tensor& self, OptionalIntArrayRef dim, bool unbiased, \
                                                bool keepdim = false) {                                     \
    return {self.name(dim, unbiased, keepdim), self.mean(dim, keepdim)};                                    \
  }                                                                                                         \
  inline std::tuple<Tensor, Tensor> name##_mean(const Tensor& self, bool unbiased) {                        \
    return {self.name(unbiased), self.mean()};                                                              \
  }                                                                                                         \
  inline std::tuple<Tensor, Tensor> name##_mean(const Tensor& self, int dim) {                              \
    return {self.name(dim), self.mean(dim)};                                                                \
  }
TENON_SPREAD_AND_MEAN(var)
TENON_SPREAD_AND_MEAN(std)
#undef TENON_SPREAD_AND_MEAN

}  // namespace tenon
