// Matrix products. The operands share one dtype and may have any strides.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// Multiplies [..., n, k] by [..., k, m], and returns [..., n, m]. The leading dimensions broadcast. A vector
/// counts as one row on the left or as one column on the right, and the result omits that dimension.
inline Tensor matmul(const Tensor& self, const Tensor& other) { return self.matmul(other); }
/// `mm` multiplies [n,k] by [k,m] to give [n,m], `bmm` multiplies [b,n,k] by [b,k,m] to give [b,n,m], and
/// `dot` multiplies [k] by [k] to give a 0-dimensional tensor. None of them broadcasts.
inline Tensor mm(const Tensor& self, const Tensor& mat2) { return self.mm(mat2); }
inline Tensor bmm(const Tensor& self, const Tensor& mat2) { return self.bmm(mat2); }
inline Tensor dot(const Tensor& self, const Tensor& other) { return self.dot(other); }

/// Computes `beta * self + alpha * mm(mat1, mat2)`. `self` broadcasts to the product's shape, [n,m].
inline Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
                    const Scalar& alpha = 1) {
  return self.addmm(mat1, mat2, beta, alpha);
}
/// Computes `beta * self + alpha * bmm(batch1, batch2)`. `self` broadcasts to the product's shape, [b,n,m].
inline Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                      const Scalar& alpha = 1) {
  return self.baddbmm(batch1, batch2, beta, alpha);
}

/// These overloads return the product in `out_dtype`. With 16-bit operands and an `out_dtype` of float32, the
/// result is not rounded to 16 bits.
Tensor mm(const Tensor& self, const Tensor& mat2, Dtype out_dtype);
Tensor bmm(const Tensor& self, const Tensor& mat2, Dtype out_dtype);
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, Dtype out_dtype,
             const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, Dtype out_dtype,
               const Scalar& beta = 1, const Scalar& alpha = 1);

/// Returns the outer product [n,m] of `self` [n] and `vec2` [m]. Unlike in the other products, the dtypes may
/// differ, and are promoted.
inline Tensor outer(const Tensor& self, const Tensor& vec2) { return self.outer(vec2); }
/// Returns the cross products of the vectors along `dim`, which defaults to the first dimension of size 3.
inline Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim = {}) {
  return self.cross(other, dim);
}

/// Computes a sum of products written in Einstein notation, such as "bij,bjk->bik". By default the operands
/// are contracted in an order chosen to be cheap. `path` gives the order explicitly: each pair in it holds
/// the positions of two remaining operands, which are removed from the list, and their product is appended.
Tensor einsum(std::string_view equation, TensorList tensors, OptionalIntArrayRef path = std::nullopt);

/// Multiplies `input` [..., in] by the transpose of `weight` [out, in], adds `bias` [out],
/// and returns [..., out].
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {});

}  // namespace tenon
