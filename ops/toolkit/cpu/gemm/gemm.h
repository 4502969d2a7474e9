#pragma once

#include <cstdint>
#include <functional>

#include "tenon/array_ref.h"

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

/// Called for each range of C's elements once that range has its final values. The call runs on the thread
/// that computed the range, so the values are still in that thread's cache.
using Epilogue = std::function<void(int64_t first, int64_t count)>;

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
  /// Only tiled_gemm takes one.
  const Epilogue* epilogue = nullptr;
};

/// By Tenon's own kernels.
void tiled_gemm(const Product<float>& product);

/// Products of any sizes in one parallel loop. Each gets tasks in proportion to its work.
void grouped_gemm(ArrayRef<Product<float>> products);

/// Whether OpenBLAS would be at least as fast as tiled_gemm.
bool prefers_blas(const Product<float>& product);

/// By OpenBLAS, for float or double. In each matrix one step is 1, and the other spans a whole row or column.
/// False, with C unfinished, if the address space has no room for OpenBLAS or the process is exiting.
template <class T>
[[nodiscard]] bool blas_gemm(const Product<T>& product);

}  // namespace tenon::cpu
