#pragma once

#include <cstdint>

namespace tenon::cpu {

/// A batch of matrices with any steps.
template <class T>
struct Matrices {
  const T* data;
  int64_t batch_step;
  int64_t row_step;
  int64_t column_step;

  const T* at(int64_t batch, int64_t row, int64_t column) const {
    return data + batch * batch_step + row * row_step + column * column_step;
  }
};

/// C = A B for each of a batch: A is m x k, B is k x n and C is contiguous. No size is 0.
template <class T>
struct Product {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrices<T> a;
  Matrices<T> b;
  T* c;
  /// Added to every row of C, unless null.
  const T* bias;
};

/// By Tenon's own micro-kernel.
void tiled_gemm(const Product<float>& product);

/// Whether OpenBLAS would be at least as fast as tiled_gemm.
bool prefers_blas(const Product<float>& product);

/// By OpenBLAS, for float or double. In each matrix one step is 1, and the other spans a whole row or column.
template <class T>
void blas_gemm(const Product<T>& product);

}  // namespace tenon::cpu
