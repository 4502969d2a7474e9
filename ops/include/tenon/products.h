// Matrix products. The operands share one dtype and may have any strides.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// A vector counts as one row on the left and one column on the right; leading dimensions broadcast.
inline Tensor matmul(const Tensor& self, const Tensor& other) { return self.matmul(other); }
inline Tensor mm(const Tensor& self, const Tensor& mat2) { return self.mm(mat2); }
inline Tensor bmm(const Tensor& self, const Tensor& mat2) { return self.bmm(mat2); }
inline Tensor dot(const Tensor& self, const Tensor& other) { return self.dot(other); }

/// `beta * self + alpha * mm(mat1, mat2)`.
inline Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
                    const Scalar& alpha = 1) {
  return self.addmm(mat1, mat2, beta, alpha);
}

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {});

}  // namespace tenon
