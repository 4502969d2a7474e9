// The functions of cuBLAS that Tenon calls, with the checks that its manual lists. Matrices go by columns.

#include <cublas_v2.h>

#include <deque>
#include <vector>

#include "blas.h"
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
  bool has_valid_leading() const { return leading >= std::max<int64_t>(transposed ? columns : rows, 1); }
  bool is_valid(int64_t batches) const {
    return has_valid_leading() &&
           emulator::is_device_memory(
               array.data, (offset(batches - 1, rows - 1, columns - 1) + 1) * element_size(array.dtype));
  }
  double at(int64_t batch, int64_t row, int64_t column, bool tf32) const {
    const auto value = load<double>(array, offset(batch, row, column));
    return tf32 ? emulator::rounded_to_tf32(static_cast<float>(value)) : value;
  }
};

bool is_supported(cudaDataType a_type, cudaDataType b_type, cudaDataType c_type,
                  cublasComputeType_t precision) {
  return a_type == b_type && a_type == c_type &&
         (precision == CUBLAS_COMPUTE_64F) == (a_type == CUDA_R_64F) &&
         (precision != CUBLAS_COMPUTE_32F_FAST_TF32 || a_type == CUDA_R_32F);
}

// Alpha or beta, from the host's memory.
double factor_at(const void* factors, int i, cublasComputeType_t precision) {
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
      store(c.array, offset, alpha * sum + (beta == 0 ? 0 : beta * load<double>(c.array, offset)));
    }
  }
};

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
  if (!emulator::is_current(handle->stream) || !product.is_valid(batches)) return CUBLAS_STATUS_INVALID_VALUE;
  emulator::queue(handle->stream, [=] { product.run(batches); });
  return CUBLAS_STATUS_SUCCESS;
}

// For tensor cores, an address in a table is as well aligned as the length of k in bytes, at 16 or 4.
bool is_aligned_for_table(const Product& product) {
  const int64_t size = element_size(product.a.array.dtype);
  if (size > 2 && !product.tf32) return true;
  const int64_t k_bytes = product.a.columns * size;
  const uintptr_t alignment = k_bytes % 16 == 0 ? 16 : (k_bytes % 4 == 0 ? 4 : 1);
  return std::ranges::all_of(std::array{product.a, product.b, product.c}, [&](const Matrices& matrix) {
    return reinterpret_cast<uintptr_t>(matrix.array.data) % alignment == 0;
  });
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
  if (!is_supported(a_type, b_type, c_type, precision) || lacks_workspace(handle))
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
    return emulator::is_device_memory(table, products.size() * sizeof(void*));
  };
  if (groups < 0 || !emulator::is_current(handle->stream) || !is_table(a_table) || !is_table(b_table) ||
      !is_table(c_table))
    return CUBLAS_STATUS_INVALID_VALUE;
  // The manual is silent on this, but the real batched product has refused such tables.
  for (const void* const* table : {a_table, b_table, static_cast<const void* const*>(c_table)}) {
    if (reinterpret_cast<uintptr_t>(table) % 16 != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  emulator::queue(handle->stream, [=] {
    for (size_t i = 0; i < products.size(); ++i) {
      Product product = products[i];
      product.a.array.data = const_cast<void*>(a_table[i]);
      product.b.array.data = const_cast<void*>(b_table[i]);
      product.c.array.data = c_table[i];
      if (!product.is_valid(1) || !is_aligned_for_table(product))
        throw emulator::KernelFault(
            "a matrix of a grouped product is misaligned, or outside the GPU's memory");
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
      {"cublasGemmGroupedBatchedEx", reinterpret_cast<void*>(grouped_gemm)},
      {"cublasGemmStridedBatchedEx", reinterpret_cast<void*>(gemm)}};
  return functions.at(name);
}

}  // namespace tenon::cuda
