// LibTorch's names for short combinations of other operators.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// Free-function forms of the Tensor methods with the same names.
inline int64_t numel(const Tensor& self) { return self.numel(); }
inline bool is_floating_point(const Tensor& self) { return self.is_floating_point(); }

/// `broadcast_to`, `swapaxes` and `concat` are aliases of `expand`, `transpose` and `cat`.
inline Tensor broadcast_to(const Tensor& self, IntArrayRef size) { return self.broadcast_to(size); }
inline Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1) {
  return self.swapaxes(axis0, axis1);
}
Tensor concat(TensorList tensors, int64_t dim = 0);

/// `vstack` concatenates along dimension 0, and treats a vector as one row. `hstack` concatenates along
/// dimension 1, or along dimension 0 if the tensors are vectors.
Tensor vstack(TensorList tensors);
Tensor hstack(TensorList tensors);
/// Like `repeat`, but if `dims` is shorter than the shape, the leading dimensions are not repeated.
inline Tensor tile(const Tensor& self, IntArrayRef dims) { return self.tile(dims); }
/// Takes vectors of lengths n1, n2, ..., and returns a view of each one broadcast to the grid [n1, n2, ...].
/// The indexing "xy" swaps the grid's first two axes.
std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing = "ij");

/// For a matrix, returns a copy of one diagonal as a vector. For a vector, returns a square matrix with the
/// vector on that diagonal.
inline Tensor diag(const Tensor& self, int64_t diagonal = 0) { return self.diag(diagonal); }
/// The sum of a matrix's diagonal.
inline Tensor trace(const Tensor& self) { return self.trace(); }
/// Multiplies the matrix `self` [n,m] by `vec` [m], and returns [n].
inline Tensor mv(const Tensor& self, const Tensor& vec) { return self.mv(vec); }

/// Counts the nonzero elements along `dim`, or in the whole tensor. The result is int64.
inline Tensor count_nonzero(const Tensor& self, IntArrayRef dim) { return self.count_nonzero(dim); }
inline Tensor count_nonzero(const Tensor& self, int64_t dim) { return self.count_nonzero(dim); }
inline Tensor count_nonzero(const Tensor& self, std::optional<int64_t> dim = {}) {
  return self.count_nonzero(dim);
}
/// Computes the differences `x[i + 1] - x[i]` along `dim`, applied `n` times. `prepend` and `append` are
/// first concatenated to `self` along `dim`.
Tensor diff(const Tensor& self, int64_t n = 1, int64_t dim = -1, const OptionalTensor& prepend = {},
            const OptionalTensor& append = {});

/// Returns the elements of the flattened `self` at the positions in `index`, in the shape of `index`.
inline Tensor take(const Tensor& self, const Tensor& index) { return self.take(index); }
/// Return a copy of `self` in which the slices along `dim` that the vector `index` lists are replaced: by
/// `value` in `index_fill`, and by the slices of `source` in `index_copy`.
inline Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value) {
  return self.index_fill(dim, index, value);
}
inline Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value) {
  return self.index_fill(dim, index, value);
}
inline Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return self.index_copy(dim, index, source);
}

/// `moveaxis`, `argwhere` and `true_divide` are aliases of `movedim`, `nonzero` and `div`.
inline Tensor moveaxis(const Tensor& self, int64_t source, int64_t destination) {
  return self.moveaxis(source, destination);
}
inline Tensor moveaxis(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  return self.moveaxis(source, destination);
}
inline Tensor argwhere(const Tensor& self) { return self.argwhere(); }
inline Tensor true_divide(const Tensor& self, const Tensor& other) { return self.true_divide(other); }
inline Tensor true_divide(const Tensor& self, const Scalar& other) { return self.true_divide(other); }

/// Returns the elements as a contiguous vector: a view if `self` is contiguous, and otherwise a copy.
inline Tensor ravel(const Tensor& self) { return self.ravel(); }

/// Splits `self` into views along `dim`. `sections` gives that many views of nearly equal length, with the
/// longer ones first. `indices` cuts before each listed index.
inline std::vector<Tensor> tensor_split(const Tensor& self, int64_t sections, int64_t dim = 0) {
  return self.tensor_split(sections, dim);
}
inline std::vector<Tensor> tensor_split(const Tensor& self, IntArrayRef indices, int64_t dim = 0) {
  return self.tensor_split(indices, dim);
}

/// `fliplr` reverses dimension 1, and `flipud` reverses dimension 0.
inline Tensor fliplr(const Tensor& self) { return self.fliplr(); }
inline Tensor flipud(const Tensor& self) { return self.flipud(); }

/// Returns a copy rotated by `k` quarter turns, in the direction from the first of `dims` toward the second.
inline Tensor rot90(const Tensor& self, int64_t k = 1, IntArrayRef dims = {0, 1}) {
  return self.rot90(k, dims);
}

/// Builds diagonal matrices: the last dimension of `self` goes on a diagonal of the result's dimensions
/// `dim1` and `dim2`, and all other elements are 0. By default, [..., n] gives [..., n, n].
inline Tensor diag_embed(const Tensor& self, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) {
  return self.diag_embed(offset, dim1, dim2);
}

/// The Kronecker product.
inline Tensor kron(const Tensor& self, const Tensor& other) { return self.kron(other); }

/// Returns a copy of `self` in which the elements where `mask` is true are replaced by consecutive elements
/// of `source`, in row-major order.
inline Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return self.masked_scatter(mask, source);
}

/// Convert degrees to radians, and radians to degrees.
inline Tensor deg2rad(const Tensor& self) { return self.deg2rad(); }
inline Tensor rad2deg(const Tensor& self) { return self.rad2deg(); }

/// Computes the inverse of sigmoid. With `eps`, the input is first clamped to [eps, 1 - eps].
inline Tensor logit(const Tensor& self, std::optional<double> eps = {}) { return self.logit(eps); }

/// `log(exp(self) + exp(other))` and `sqrt(self^2 + other^2)`, without overflow.
inline Tensor logaddexp(const Tensor& self, const Tensor& other) { return self.logaddexp(other); }
inline Tensor hypot(const Tensor& self, const Tensor& other) { return self.hypot(other); }

/// Return the cumulative maximum or minimum along `dim`, and the index at which it last
/// occurred. NaN propagates.
inline std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim) { return self.cummax(dim); }
inline std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim) { return self.cummin(dim); }

/// Returns the results of `amin` and `amax`, in that order.
inline std::tuple<Tensor, Tensor> aminmax(const Tensor& self, std::optional<int64_t> dim = {},
                                          bool keepdim = false) {
  return self.aminmax(dim, keepdim);
}

/// Returns the k-th smallest value along `dim`, and its index. `k` counts from 1.
inline std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim = -1,
                                           bool keepdim = false) {
  return self.kthvalue(k, dim, keepdim);
}

/// Compute the sum or the mean of the elements that are not NaN.
inline Tensor nansum(const Tensor& self, OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                     std::optional<Dtype> dtype = {}) {
  return self.nansum(dim, keepdim, dtype);
}
inline Tensor nanmean(const Tensor& self, OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                      std::optional<Dtype> dtype = {}) {
  return self.nanmean(dim, keepdim, dtype);
}

/// Returns the p-norm of `self - other`.
inline Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p = 2) {
  return self.dist(other, p);
}

/// Returns a histogram [bins] of the elements, with bins of equal width from `min` to `max`. If `min` equals
/// `max`, the range of the data is used.
inline Tensor histc(const Tensor& self, int64_t bins = 100, const Scalar& min = 0, const Scalar& max = 0) {
  return self.histc(bins, min, max);
}

/// Return `self` if it has at least one or two dimensions, and otherwise a view with leading
/// dimensions of size 1 added.
Tensor atleast_1d(const Tensor& self);
Tensor atleast_2d(const Tensor& self);

/// Returns views of the tensors, broadcast to their common shape.
std::vector<Tensor> broadcast_tensors(TensorList tensors);

/// Like `hstack`, but treats a vector [n] as a column [n,1].
Tensor column_stack(TensorList tensors);

/// Contracts dimension `dims_self[i]` of `self` with dimension `dims_other[i]` of `other`, for each i. The
/// result has the remaining dimensions of `self`, followed by those of `other`.
Tensor tensordot(const Tensor& self, const Tensor& other, IntArrayRef dims_self, IntArrayRef dims_other);

/// The p-norm of `x1 - x2 + eps` along the last dimension.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);

/// Returns the index of the bucket that each element falls into, as `searchsorted(boundaries, self)` does.
/// `boundaries` is a sorted vector.
Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32 = false, bool right = false);

// `var_mean` and `std_mean` return the result of `var` or `std`, followed by the mean.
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
