#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/few_rows.h"

namespace tenon::cuda {

/// `out` is contiguous [batch, m, n]. Steps go by batch, row and column.
struct IntegerProduct {
  Array out;
  Array a;
  Array b;
  std::array<int64_t, 3> a_steps;
  std::array<int64_t, 3> b_steps;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
};
void launch_integer_product(const IntegerProduct& job);

/// Every row of the input and of the weights begins and ends at a multiple of 16 bytes.
struct FewRowsProduct {
  FewRows input;
  /// The first matrix of the stack, and the number of elements from each to the next.
  Matrix weights;
  int64_t matrix_step;
  /// Contiguous [matrices, outputs], or absent.
  Array bias;
  /// Contiguous [rows, outputs].
  Array out;
};
void launch_few_rows_product(const FewRowsProduct& job);

}  // namespace tenon::cuda
