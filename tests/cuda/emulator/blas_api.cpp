// The functions of cuBLAS that Tenon calls, with the checks that its manual lists. Matrices go by columns.

#include <cublas_v2.h>

#include <deque>

#include "device.cuh"
#include "emulator.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): the header has named it
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace tenon::cuda {
namespace {

Dtype dtype_of_blas(cudaDataType type) {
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
  bool is_valid(int64_t batches) const {
    return leading >= (transposed ? columns : rows) &&
           emulator::is_device_memory(
               array.data, (offset(batches - 1, rows - 1, columns - 1) + 1) * element_size(array.dtype));
  }
  // TF32 keeps 10 bits of the mantissa.
  double at(int64_t batch, int64_t row, int64_t column, bool tf32) const {
    const auto value = load<double>(array, offset(batch, row, column));
    return tf32 ? std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000) &
                                       ~0x1FFFU)
                : value;
  }
};

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
                    int m, int n, int k, const void* alpha, const void* a_data, cudaDataType a_type, int lda,
                    long long a_step, const void* b_data, cudaDataType b_type, int ldb, long long b_step,
                    const void* beta, void* c_data, cudaDataType c_type, int ldc, long long c_step,
                    int batches, cublasComputeType_t precision, cublasGemmAlgo_t /*algorithm*/) {
  const bool tf32 = precision == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool doubles = precision == CUBLAS_COMPUTE_64F;
  if (a_type != b_type || a_type != c_type || doubles != (a_type == CUDA_R_64F) ||
      (tf32 && a_type != CUDA_R_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Dtype dtype = dtype_of_blas(a_type);
  const Matrices a{{const_cast<void*>(a_data), dtype}, a_operation == CUBLAS_OP_T, m, k, lda, a_step};
  const Matrices b{{const_cast<void*>(b_data), dtype}, b_operation == CUBLAS_OP_T, k, n, ldb, b_step};
  const Matrices c{{c_data, dtype}, false, m, n, ldc, c_step};
  if (!emulator::is_current(handle->stream) || !a.is_valid(batches) || !b.is_valid(batches) ||
      !c.is_valid(batches))
    return CUBLAS_STATUS_INVALID_VALUE;
  // The real one would add allocations to the graph.
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(handle->stream, &capture);
  if (capture != cudaStreamCaptureStatusNone && !handle->workspace) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto number = [&](const void* host) {
    return doubles ? *static_cast<const double*>(host) : *static_cast<const float*>(host);
  };
  emulator::queue(handle->stream, [=, alpha = number(alpha), beta = number(beta)] {
    for (int64_t i = 0; i < int64_t{batches} * m * n; ++i) {
      const int64_t batch = i / m / n;
      const int64_t offset = c.offset(batch, i % m, i / m % n);
      double sum = 0;
      for (int64_t j = 0; j < k; ++j) sum += a.at(batch, i % m, j, tf32) * b.at(batch, j, i / m % n, tf32);
      store(c.array, offset, alpha * sum + (beta == 0 ? 0 : beta * load<double>(c.array, offset)));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t create(cublasHandle_t* handle) {
  static auto* const handles = new std::deque<cublasContext>;
  *handle = &handles->emplace_back();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_stream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, size_t size_bytes) {
  if (!emulator::is_device_memory(workspace, size_bytes)) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_math_mode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

const char* status_text(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter was passed"
                                               : "not supported";
}

}  // namespace

void* blas_function(const char* name) {
  const std::map<std::string, void*> functions = {
      {"cublasCreate_v2", reinterpret_cast<void*>(create)},
      {"cublasSetStream_v2", reinterpret_cast<void*>(set_stream)},
      {"cublasSetWorkspace_v2", reinterpret_cast<void*>(set_workspace)},
      {"cublasSetMathMode", reinterpret_cast<void*>(set_math_mode)},
      {"cublasGetStatusString", reinterpret_cast<void*>(status_text)},
      {"cublasGemmStridedBatchedEx", reinterpret_cast<void*>(gemm)}};
  return functions.at(name);
}

}  // namespace tenon::cuda
