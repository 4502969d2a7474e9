// Floating-point matrix products through cuBLAS, on the current GPU. Every tensor is a batch of matrices.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon::cuda {

/// `matrices`, or a copy if both their rows and their columns have gaps inside them.
Tensor readable_by_blas(const Tensor& matrices);

/// `out` is contiguous, and is added to if `accumulates`.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, bool accumulates);

/// As for `multiply`, with a batch of one and no empty size. Both factors are readable_by_blas as they lie.
struct MatrixProduct {
  Tensor out;
  Tensor a;
  Tensor b;
};

/// Products of different sizes, in one call if they allow it.
void multiply_each(const std::vector<MatrixProduct>& products, bool accumulates);

/// A function of cuBLAS, which is loaded on first use: linking it would add 150 ms to every start.
void* blas_function(const char* name);

}  // namespace tenon::cuda
