// A matrix product as the stand-ins for cuBLAS and cuBLASLt check and compute it. Matrices go by columns.
#pragma once

#include <cublas_v2.h>

#include "emulator.h"
#include "ops/toolkit/cuda/device.cuh"

struct cublasContext {  // NOLINT(readability-identifier-naming): the header has named it
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace tenon::cuda::emulator {

inline Dtype dtype_of_blas(cudaDataType type) {
  if (type == CUDA_R_16F) return kFloat16;
  if (type == CUDA_R_16BF) return kBFloat16;
  return type == CUDA_R_32F ? kFloat32 : kFloat64;
}

// `rows` and `columns` are those after any transposition.
struct Matrices {
  Array array;
  bool transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_step;

  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_step + (transposed ? row * leading + column : column * leading + row);
  }
  bool has_valid_leading() const { return leading >= std::max<int64_t>(transposed ? columns : rows, 1); }
  bool is_aligned() const {
    return reinterpret_cast<uintptr_t>(array.data) % 16 == 0 && leading * element_size(array.dtype) % 16 == 0;
  }
  bool is_valid(int64_t batches) const {
    return has_valid_leading() &&
           is_device_memory(array.data,
                            (offset(batches - 1, rows - 1, columns - 1) + 1) * element_size(array.dtype));
  }
  double at(int64_t batch, int64_t row, int64_t column, bool tf32) const {
    const auto value = load<double>(array, offset(batch, row, column));
    return tf32 ? rounded_to_tf32(static_cast<float>(value)) : value;
  }
};

inline bool is_supported(cudaDataType a_type, cudaDataType b_type, cudaDataType c_type,
                         cublasComputeType_t precision) {
  return a_type == b_type && a_type == c_type &&
         (precision == CUBLAS_COMPUTE_64F) == (a_type == CUDA_R_64F) &&
         (precision != CUBLAS_COMPUTE_32F_FAST_TF32 || a_type == CUDA_R_32F);
}

// Alpha or beta, from the host's memory.
inline double factor_at(const void* factors, int i, cublasComputeType_t precision) {
  return precision == CUBLAS_COMPUTE_64F ? static_cast<const double*>(factors)[i]
                                         : static_cast<const float*>(factors)[i];
}

struct Product {
  Matrices a;
  Matrices b;
  Matrices c;
  double alpha;
  double beta;
  bool tf32;
  /// Takes an element's offset in C, its row and its value, and gives what to store.
  std::function<double(int64_t, int64_t, double)> epilogue = {};

  bool is_valid(int64_t batches) const {
    return a.is_valid(batches) && b.is_valid(batches) && c.is_valid(batches);
  }
  void run(int64_t batches) const {
    for (int64_t i = 0; i < batches * c.rows * c.columns; ++i) {
      const int64_t batch = i / c.rows / c.columns;
      const int64_t row = i % c.rows;
      const int64_t column = i / c.rows % c.columns;
      const int64_t offset = c.offset(batch, row, column);
      double sum = 0;
      for (int64_t j = 0; j < a.columns; ++j) sum += a.at(batch, row, j, tf32) * b.at(batch, j, column, tf32);
      const double value = alpha * sum + (beta == 0 ? 0 : beta * load<double>(c.array, offset));
      store(c.array, offset, epilogue ? epilogue(offset, row, value) : value);
    }
  }
};

/// The functions of cuBLASLt, by name.
void* blas_lt_function(const std::string& name);

}  // namespace tenon::cuda::emulator
