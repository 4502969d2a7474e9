// The operators behind tenon/linalg.h. The factorisations have only CPU kernels, so other devices go by way
// of the host. They take batches of the same shape; the public functions broadcast.
#pragma once

#include "ops/support/handles.h"

namespace tenon {

/// Which part of a symmetric matrix is read. The gradient is the symmetric one in every case, as in PyTorch,
/// so only for Both, which averages the triangles, is it that of the elements one by one.
enum class Triangle : uint8_t { Lower, Upper, Both };

namespace op {

inline constinit Unary det;
inline constinit Binary solve;
/// Takes `upper` and `unitriangular`.
inline constinit BinaryWith<bool, bool> solve_triangular;
/// Takes a Triangle, and gives the lower factor.
inline constinit UnaryWith<int64_t> cholesky;
/// A singular matrix is no error here.
inline constinit Op<TensorPair(const Tensor&)> lu_factor;
/// The order in which the pivots of lu_factor leave that many rows, as int64 [..., rows].
inline constinit UnaryWith<int64_t> order_of_rows;
/// Takes `complete`.
inline constinit Op<TensorPair(const Tensor&, bool)> qr;
/// Takes a Triangle, and whether the vectors are wanted.
inline constinit Op<TensorPair(const Tensor&, int64_t, bool)> eigh;
/// Takes `full_matrices`, and whether the vectors are wanted.
inline constinit Op<TensorTriple(const Tensor&, bool, bool)> svd;

}  // namespace op

/// Names matrix number `index` of a batch of that shape, for an error message.
std::string name_of_matrix(IntArrayRef batch, int64_t index);

void declare_solvers();
void declare_decompositions();
void declare_matrix_functions();
namespace cpu {
void add_linalg_kernels();
}  // namespace cpu

inline void register_linalg() {
  declare_solvers();
  declare_decompositions();
  declare_matrix_functions();
  cpu::add_linalg_kernels();
}

}  // namespace tenon
