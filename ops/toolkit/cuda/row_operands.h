// The host's side of the kernels that read and write whole rows.
#pragma once

#include "matrix.h"
#include "operands.h"

namespace tenon::cuda {

inline constexpr DtypeSet kBelowFloat64{kFloat16, kBFloat16, kFloat32};

/// `tensor`, or a copy if its last dimension has gaps.
inline Tensor with_dense_rows(const Tensor& tensor) {
  return tensor.size(-1) <= 1 || tensor.stride(-1) == 1 ? tensor : contiguous(tensor, tensor.dtype());
}

/// Of a tensor with two dimensions and dense rows.
inline Matrix matrix_of(const Tensor& tensor) {
  return {array_of(tensor), tensor.size(0), tensor.size(1), tensor.stride(0)};
}

}  // namespace tenon::cuda
