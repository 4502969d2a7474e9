// Putting tensors together from parts, and taking them apart, with LibTorch's names.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A view with at least three dimensions: [n] becomes [1,n,1], and [m,n] becomes [m,n,1].
Tensor atleast_3d(const Tensor& self);
/// Concatenates those views along dimension 2.
Tensor dstack(TensorList tensors);

/// These undo `vstack`, `hstack` and `dstack`, and return views. `sections` must divide the length, and
/// `indices` cuts before each listed index.
std::vector<Tensor> vsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> vsplit(const Tensor& self, IntArrayRef indices);
std::vector<Tensor> hsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> hsplit(const Tensor& self, IntArrayRef indices);
std::vector<Tensor> dsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> dsplit(const Tensor& self, IntArrayRef indices);

/// A matrix of zeros with the given matrices along its diagonal. A vector counts as one row.
Tensor block_diag(TensorList tensors);
/// A square matrix of zeros with all elements of `self` on one diagonal.
Tensor diagflat(const Tensor& self, int64_t offset = 0);

/// Return a copy of `self` in which `src` replaces the view that `select`, `slice` or `diagonal` gives.
Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index);
Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim = 0,
                     std::optional<int64_t> start = {}, std::optional<int64_t> end = {}, int64_t step = 1);
Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset = 0, int64_t dim1 = 0,
                        int64_t dim2 = 1);

/// A row for each way to take one element from each vector. A single vector is returned as it is.
Tensor cartesian_prod(TensorList tensors);
/// A row for each way to choose `r` of the vector's elements, in their order.
Tensor combinations(const Tensor& self, int64_t r = 2, bool with_replacement = false);

/// The rows and the columns, as [2, count], of the elements that `tril` or `triu` keeps. They are int64 by
/// default.
Tensor tril_indices(int64_t row, int64_t col, int64_t offset = 0, const TensorOptions& options = {});
Tensor triu_indices(int64_t row, int64_t col, int64_t offset = 0, const TensorOptions& options = {});

/// Keeps the first of each run of equal elements, or with `dim` of equal slices. It also returns each
/// element's run and each run's length, which are empty unless asked for.
std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse = false,
                                                      bool return_counts = false,
                                                      std::optional<int64_t> dim = {});

}  // namespace tenon
