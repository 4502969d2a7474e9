// The functions of cuBLAS that Tenon calls, with the checks that its manual lists.

#include <cublas_v2.h>

#include <deque>
#include <vector>

#include "blas_product.h"
#include "ops/toolkit/cuda/blas.h"

namespace tenon::cuda {
namespace {

using namespace emulator;

// The real one would then add allocations to the graph.
bool lacks_workspace(cublasHandle_t handle) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(handle->stream, &capture);
  return capture != cudaStreamCaptureStatusNone && !handle->workspace;
}

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
                    int m, int n, int k, const void* alpha, const void* a_data, cudaDataType a_type, int lda,
                    long long a_step, const void* b_data, cudaDataType b_type, int ldb, long long b_step,
                    const void* beta, void* c_data, cudaDataType c_type, int ldc, long long c_step,
                    int batches, cublasComputeType_t precision, cublasGemmAlgo_t /*algorithm*/) {
  if (!is_supported(a_type, b_type, c_type, precision) || lacks_workspace(handle))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Dtype dtype = dtype_of_blas(a_type);
  const Product product{{{const_cast<void*>(a_data), dtype}, a_operation == CUBLAS_OP_T, m, k, lda, a_step},
                        {{const_cast<void*>(b_data), dtype}, b_operation == CUBLAS_OP_T, k, n, ldb, b_step},
                        {{c_data, dtype}, false, m, n, ldc, c_step},
                        factor_at(alpha, 0, precision),
                        factor_at(beta, 0, precision),
                        precision == CUBLAS_COMPUTE_32F_FAST_TF32};
  if (!is_current(handle->stream) || !product.is_valid(batches)) return CUBLAS_STATUS_INVALID_VALUE;
  queue(handle->stream, [=] { product.run(batches); });
  return CUBLAS_STATUS_SUCCESS;
}

// The grouped kernels for tensor cores need every column to start at a multiple of 16 bytes.
bool is_aligned_for_table(const Product& product) {
  return (element_size(product.a.array.dtype) > 2 && !product.tf32) ||
         (product.a.is_aligned() && product.b.is_aligned() && product.c.is_aligned());
}

// The three tables of addresses are on the GPU, and are read in the stream's order. The other arrays are the
// host's, and are read at once.
cublasStatus_t grouped_gemm(cublasHandle_t handle, const cublasOperation_t a_operations[],
                            const cublasOperation_t b_operations[], const int m[], const int n[],
                            const int k[], const void* alphas, const void* const a_table[],
                            cudaDataType a_type, const int lda[], const void* const b_table[],
                            cudaDataType b_type, const int ldb[], const void* betas, void* const c_table[],
                            cudaDataType c_type, const int ldc[], int groups, const int group_sizes[],
                            cublasComputeType_t precision) {
  if (!is_supported(a_type, b_type, c_type, precision) || lacks_workspace(handle) ||
      !installed.grouped_products)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Array unknown{nullptr, dtype_of_blas(a_type)};
  std::vector<Product> products;
  for (int g = 0; g < groups; ++g) {
    const Product product{{unknown, a_operations[g] == CUBLAS_OP_T, m[g], k[g], lda[g], 0},
                          {unknown, b_operations[g] == CUBLAS_OP_T, k[g], n[g], ldb[g], 0},
                          {unknown, false, m[g], n[g], ldc[g], 0},
                          factor_at(alphas, g, precision),
                          factor_at(betas, g, precision),
                          precision == CUBLAS_COMPUTE_32F_FAST_TF32};
    if (std::min({m[g], n[g], k[g], group_sizes[g]}) < 0 || !product.a.has_valid_leading() ||
        !product.b.has_valid_leading() || !product.c.has_valid_leading())
      return CUBLAS_STATUS_INVALID_VALUE;
    products.insert(products.end(), group_sizes[g], product);
  }
  const auto is_table = [&](const void* table) {
    return is_device_memory(table, products.size() * sizeof(void*));
  };
  if (groups < 0 || !is_current(handle->stream) || !is_table(a_table) || !is_table(b_table) ||
      !is_table(c_table))
    return CUBLAS_STATUS_INVALID_VALUE;
  // The manual is silent on this, but the real batched product has refused such tables.
  for (const void* const* table : {a_table, b_table, static_cast<const void* const*>(c_table)}) {
    if (reinterpret_cast<uintptr_t>(table) % 16 != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  queue(handle->stream, [=] {
    for (size_t i = 0; i < products.size(); ++i) {
      Product product = products[i];
      product.a.array.data = const_cast<void*>(a_table[i]);
      product.b.array.data = const_cast<void*>(b_table[i]);
      product.c.array.data = c_table[i];
      if (!product.is_valid(1) || !is_aligned_for_table(product))
        throw KernelFault("a matrix of a grouped product is misaligned, or outside the GPU's memory");
      product.run(1);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
static_assert(std::is_same_v<decltype(grouped_gemm), decltype(cublasGemmGroupedBatchedEx)>);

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
  if (!is_device_memory(workspace, size_bytes)) return CUBLAS_STATUS_INVALID_VALUE;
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
      {"cublasGemmGroupedBatchedEx", reinterpret_cast<void*>(grouped_gemm)},
      {"cublasGemmStridedBatchedEx", reinterpret_cast<void*>(gemm)}};
  return functions.contains(name) ? functions.at(name) : blas_lt_function(name);
}

}  // namespace tenon::cuda
