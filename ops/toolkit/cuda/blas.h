// Floating-point matrix products through cuBLAS, on the current GPU. Every tensor is a batch of matrices.
#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon::cuda {

/// `matrices`, or a copy if both their rows and their columns have gaps inside them.
Tensor readable_by_blas(const Tensor& matrices);

/// `out` is contiguous, and is added to if `accumulates`.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, bool accumulates);

/// What happens to a product before it is rounded to its dtype and stored.
struct Epilogue {
  /// Contiguous, with an element for each column.
  Tensor bias;
  /// The approximation by tanh, with the GPU's fast tanh, which is accurate enough only for 16-bit floats.
  bool applies_gelu = false;
  /// If defined, takes GELU's input. It is laid out as the result is.
  Tensor before_gelu = {};
};

/// As for `multiply`, with a batch of one. Returns false, with nothing computed, if cuBLASLt has no
/// algorithm.
bool multiply_with_epilogue(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue);

/// As for `multiply`, with a batch of one and no empty size. Both factors are readable_by_blas as they lie.
struct MatrixProduct {
  Tensor out;
  Tensor a;
  Tensor b;
};

/// Products of different sizes. The small ones share one call.
void multiply_each(const std::vector<MatrixProduct>& products, bool accumulates);

/// A function of cuBLAS or cuBLASLt, which is loaded on first use: linking it would add 150 ms to every
/// start.
void* blas_function(const char* name);

}  // namespace tenon::cuda
