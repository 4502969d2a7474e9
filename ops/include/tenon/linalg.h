// Linear algebra on float32 and float64 matrices [..., m, n], whose leading dimensions are a batch. Under
// autocast, 16-bit matrices are converted to float32. docs/linear-algebra.md has the conventions and limits.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// Solves `a x = b`, or `x a = b` unless `left`. `b` is matrices, or else a vector for each matrix of `a`.
/// The batches broadcast.
Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left = true);
/// The same for matrices `b`, reading only one triangle of `a`. With `unitriangular`, the diagonal counts
/// as 1.
Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                               bool unitriangular = false);
Tensor linalg_inv(const Tensor& a);
inline Tensor inverse(const Tensor& self) { return linalg_inv(self); }

Tensor linalg_det(const Tensor& a);
inline Tensor det(const Tensor& self) { return linalg_det(self); }
/// Returns the determinant's sign and the logarithm of its magnitude, which do not overflow.
std::tuple<Tensor, Tensor> linalg_slogdet(const Tensor& a);
inline std::tuple<Tensor, Tensor> slogdet(const Tensor& self) { return linalg_slogdet(self); }
/// The logarithm of the determinant, which is NaN if that is negative.
Tensor logdet(const Tensor& self);

/// Returns the lower triangular L with `a = L L'`, reading only the lower triangle of `a`. With `upper`, both
/// triangles are the upper ones, and `a = U' U`.
Tensor linalg_cholesky(const Tensor& a, bool upper = false);
/// Given the Cholesky `factor` of a matrix, these solve a system with that matrix, and invert it.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);

/// Returns L below the diagonal and U from it on, in one matrix, and the int32 pivots: row i was exchanged
/// with row `pivots[i]`, counted from 1. `pivot` must be true.
std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a, bool pivot = true);
/// Solves a system with the square matrix that has those factors: `a x = b`, or `x a = b` unless `left`. With
/// `adjoint`, the matrix is transposed first.
Tensor linalg_lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left = true,
                       bool adjoint = false);
/// Returns Q and R. `mode` is "reduced", "complete" for a square Q, or "r" for an empty Q.
std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a, std::string_view mode = "reduced");

/// Returns U, the descending singular values, and V'. Unless `full_matrices`, U and V' are cut to as many
/// vectors as there are values.
std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a, bool full_matrices = true);
Tensor linalg_svdvals(const Tensor& a);
/// Returns the ascending eigenvalues of symmetric matrices, and the eigenvectors as columns. `uplo` is "L" or
/// "U", for the triangle that is read.
std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& a, std::string_view uplo = "L");
Tensor linalg_eigvalsh(const Tensor& a, std::string_view uplo = "L");

/// The pseudoinverse and the rank. A singular value counts as 0 unless it exceeds both `atol`, and `rtol`
/// times the largest one. By default `rtol` is the dtype's epsilon times the longer side, or 0 if `atol` is
/// positive. With `hermitian`, only the lower triangle is read.
Tensor linalg_pinv(const Tensor& a, std::optional<double> atol = {}, std::optional<double> rtol = {},
                   bool hermitian = false);
Tensor linalg_matrix_rank(const Tensor& a, std::optional<double> atol = {}, std::optional<double> rtol = {},
                          bool hermitian = false);
inline Tensor pinverse(const Tensor& self, double rcond = 1e-15) { return linalg_pinv(self, 0, rcond); }
/// Returns the shortest x that minimises the length of `a x - b`; the squared residuals of its columns, which
/// are empty unless every matrix is tall and has full rank; the ranks; and the singular values. `rcond` is as
/// `rtol`.
std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(const Tensor& a, const Tensor& b,
                                                        std::optional<double> rcond = {});

Tensor linalg_matrix_exp(const Tensor& a);
inline Tensor matrix_exp(const Tensor& self) { return linalg_matrix_exp(self); }
/// A negative power inverts the matrix first. Other powers take any dtype of numbers.
Tensor linalg_matrix_power(const Tensor& a, int64_t n);
inline Tensor matrix_power(const Tensor& self, int64_t n) { return linalg_matrix_power(self, n); }

/// The p-norm over `dim`, or over all elements. The norms take any floating-point dtype, and convert to
/// `dtype` first.
Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord = 2, OptionalIntArrayRef dim = std::nullopt,
                          bool keepdim = false, std::optional<Dtype> dtype = {});
/// `ord` is 1 or infinity for the largest sum of magnitudes of a column or a row, or 2 for the largest
/// singular value. Their negatives give the smallest instead.
Tensor linalg_matrix_norm(const Tensor& self, const Scalar& ord, IntArrayRef dim = {-2, -1},
                          bool keepdim = false, std::optional<Dtype> dtype = {});
/// `ord` is "fro" for the root of the sum of squares, or "nuc" for the sum of the singular values.
Tensor linalg_matrix_norm(const Tensor& self, std::string_view ord = "fro", IntArrayRef dim = {-2, -1},
                          bool keepdim = false, std::optional<Dtype> dtype = {});
/// A matrix norm if there is an `ord` and two dimensions are reduced, and else a vector norm.
Tensor linalg_norm(const Tensor& self, const std::optional<Scalar>& ord = {},
                   OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                   std::optional<Dtype> dtype = {});
/// The norm of a matrix times that of its inverse. Only for the orders 2 and -2 may the matrix be singular,
/// or not square.
Tensor linalg_cond(const Tensor& a, const std::optional<Scalar>& p = {});

/// The dot products of the vectors along `dim`. The tensors broadcast.
Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim = -1);
inline Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim = -1) {
  return self.cross(other, dim);
}
inline Tensor linalg_diagonal(const Tensor& a, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) {
  return a.diagonal(offset, dim1, dim2);
}
/// The product of two or more matrices, in the order that takes the least work. The first and the last may be
/// vectors.
Tensor linalg_multi_dot(TensorList tensors);

}  // namespace tenon
