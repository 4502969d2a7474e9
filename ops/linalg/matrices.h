// What the files of linear algebra share.
#pragma once

#include "ops.h"
#include "ops/support/transform_rules.h"

namespace tenon {

void check_matrices(const char* name, const Tensor& a);
void check_square(const char* name, const Tensor& a);

/// The argument of a public function: float32 or float64, or under autocast converted to that.
Tensor in_full_precision(const Tensor& a);

/// Identity matrices of the shape of `a`, as a view of one.
Tensor identity_like(const Tensor& a);

inline Tensor diagonal_of(const Tensor& a) { return a.diagonal(0, -2, -1); }

/// Solves `x a = b` for a triangular `a`.
inline Tensor divided_on_right(const Tensor& b, const Tensor& a, bool upper, bool unitriangular = false) {
  return op::solve_triangular(a.mT(), b.mT(), !upper, unitriangular).mT();
}

/// Whether `b` is a vector for each matrix of `a`, or one for all of them.
inline bool holds_vectors(const Tensor& b, const Tensor& a) {
  return b.dim() == 1 || b.sizes() == a.sizes().slice(0, a.dim() - 1);
}

/// The rule for `vmap` of an operator whose only tensor is a batch of matrices.
template <const auto& kOp>
inline constexpr auto kMatrixByMatrix =
    [](const Batch& batch, const Tensor& a, const auto&... rest) { return kOp(batch.stacked(a), rest...); };

}  // namespace tenon
