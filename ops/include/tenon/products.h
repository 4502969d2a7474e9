// Matrix products. The operands share one dtype and may have any strides.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// A vector counts as one row on the left and one column on the right; leading dimensions broadcast.
inline Tensor matmul(const Tensor& self, const Tensor& other) { return self.matmul(other); }
/// [n,k] by [k,m]; [b,n,k] by [b,k,m]; and [k] by [k]. These do not broadcast.
inline Tensor mm(const Tensor& self, const Tensor& mat2) { return self.mm(mat2); }
inline Tensor bmm(const Tensor& self, const Tensor& mat2) { return self.bmm(mat2); }
inline Tensor dot(const Tensor& self, const Tensor& other) { return self.dot(other); }

/// `beta * self + alpha * mm(mat1, mat2)`.
inline Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
                    const Scalar& alpha = 1) {
  return self.addmm(mat1, mat2, beta, alpha);
}
/// `beta * self + alpha * bmm(batch1, batch2)`.
inline Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                      const Scalar& alpha = 1) {
  return self.baddbmm(batch1, batch2, beta, alpha);
}

/// With `out_dtype` float32, 16-bit factors give their product without its last rounding.
Tensor mm(const Tensor& self, const Tensor& mat2, Dtype out_dtype);
Tensor bmm(const Tensor& self, const Tensor& mat2, Dtype out_dtype);
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, Dtype out_dtype,
             const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, Dtype out_dtype,
               const Scalar& beta = 1, const Scalar& alpha = 1);

/// [n] and [m] give [n,m]. These two dtypes may differ, and promote.
inline Tensor outer(const Tensor& self, const Tensor& vec2) { return self.outer(vec2); }
/// The cross products of the vectors along `dim`, by default the first dimension of size 3.
inline Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim = {}) {
  return self.cross(other, dim);
}

/// A sum of products in Einstein's notation, as in "bij,bjk->bik". Operands are contracted in a cheap
/// order, or as `path` says: each pair in it names two of those that are left, and their product goes last.
Tensor einsum(std::string_view equation, TensorList tensors, OptionalIntArrayRef path = std::nullopt);

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {});

}  // namespace tenon
