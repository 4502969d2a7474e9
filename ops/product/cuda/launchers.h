#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"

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

}  // namespace tenon::cuda
