// The functions of cuBLASLt that Tenon calls. Each descriptor holds one of the structs below.

#include <cublasLt.h>

#include <cmath>
#include <numbers>

#include "blas_product.h"

namespace tenon::cuda::emulator {
namespace {

struct Operation {
  cublasComputeType_t precision;
  cublasOperation_t a_operation = CUBLAS_OP_N;
  cublasOperation_t b_operation = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* bias = nullptr;
  void* before_gelu = nullptr;
  int64_t before_gelu_leading = 0;
};

struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  Matrices at(const void* data, cublasOperation_t operation = CUBLAS_OP_N) const {
    const bool transposed = operation == CUBLAS_OP_T;
    return {{const_cast<void*>(data), dtype_of_blas(type)},
            transposed,
            transposed ? columns : rows,
            transposed ? rows : columns,
            leading,
            0};
  }
};

struct Preference {
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

template <class Content, class Descriptor>
Content& content_of(Descriptor* descriptor) {
  static_assert(sizeof(Content) <= sizeof(Descriptor));
  return *reinterpret_cast<Content*>(descriptor);
}

template <class Field>
cublasStatus_t assign(Field& field, const void* value, size_t size_bytes) {
  if (size_bytes != sizeof(Field)) return CUBLAS_STATUS_INVALID_VALUE;
  field = *static_cast<const Field*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t start_operation(cublasLtMatmulDesc_t descriptor, size_t /*size*/,
                               cublasComputeType_t precision, cudaDataType_t scale_type) {
  content_of<Operation>(descriptor) = {precision};
  return scale_type == (precision == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F)
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t set_in_operation(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t attribute,
                                const void* value, size_t size_bytes) {
  auto& operation = content_of<Operation>(descriptor);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.a_operation, value, size_bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.b_operation, value, size_bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, value, size_bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, value, size_bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
      return assign(operation.before_gelu, value, size_bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
      return assign(operation.before_gelu_leading, value, size_bytes);
    default:
      return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t start_layout(cublasLtMatrixLayout_t descriptor, size_t /*size*/, cudaDataType type,
                            uint64_t rows, uint64_t columns, int64_t leading) {
  content_of<Layout>(descriptor) = {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t start_preference(cublasLtMatmulPreference_t descriptor, size_t /*size*/) {
  content_of<Preference>(descriptor) = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_in_preference(cublasLtMatmulPreference_t descriptor,
                                 cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                 size_t size_bytes) {
  if (attribute != CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return CUBLAS_STATUS_SUCCESS;
  return assign(content_of<Preference>(descriptor).reduction_schemes, value, size_bytes);
}

// The other schemes round partial sums to the output's type, so asking for them is a mistake here.
cublasStatus_t find_algorithms(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/,
                               cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                               cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                               cublasLtMatmulPreference_t preference, int /*wanted*/,
                               cublasLtMatmulHeuristicResult_t* /*results*/, int* found) {
  if (content_of<Preference>(preference).reduction_schemes != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
    return CUBLAS_STATUS_INVALID_VALUE;
  if (!installed.epilogues) return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

double gelu_by_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

cublasStatus_t multiply(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t descriptor, const void* alpha,
                        const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                        cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                        cublasLtMatrixLayout_t /*c_layout*/, void* d, cublasLtMatrixLayout_t d_layout,
                        const cublasLtMatmulAlgo_t* /*algorithm*/, void* workspace, size_t workspace_bytes,
                        cudaStream_t stream) {
  const Operation operation = content_of<Operation>(descriptor);
  Product product{content_of<Layout>(a_layout).at(a, operation.a_operation),
                  content_of<Layout>(b_layout).at(b, operation.b_operation),
                  content_of<Layout>(d_layout).at(d),
                  factor_at(alpha, 0, operation.precision),
                  factor_at(beta, 0, operation.precision),
                  operation.precision == CUBLAS_COMPUTE_32F_FAST_TF32};
  const Dtype dtype = product.c.array.dtype;
  const bool keeps_input = operation.epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  const bool sizes_agree = product.a.rows == product.c.rows && product.b.columns == product.c.columns &&
                           product.a.columns == product.b.rows;
  if (c != d || !is_current(stream) || !sizes_agree || !product.is_valid(1) || !product.a.is_aligned() ||
      !product.b.is_aligned() || !product.c.is_aligned() || !is_device_memory(workspace, workspace_bytes) ||
      !is_device_memory(operation.bias, product.c.rows * element_size(dtype)) ||
      (keeps_input && operation.before_gelu_leading != product.c.leading))
    return CUBLAS_STATUS_INVALID_VALUE;
  product.epilogue = [=](int64_t offset, int64_t row, double value) {
    value += load<double>({operation.bias, dtype}, row);
    if (keeps_input) store({operation.before_gelu, dtype}, offset, value);
    return operation.epilogue == CUBLASLT_EPILOGUE_BIAS ? value : gelu_by_tanh(value);
  };
  queue(stream, [=] { product.run(1); });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

void* blas_lt_function(const std::string& name) {
  // The cast compares each signature with the header's.
#define TENON_ENTRY(theirs, ours) {#theirs, reinterpret_cast<void*>(static_cast<decltype(&theirs)>(ours))}
  static const std::map<std::string, void*> kFunctions = {
      TENON_ENTRY(cublasLtMatmulDescInit_internal, start_operation),
      TENON_ENTRY(cublasLtMatmulDescSetAttribute, set_in_operation),
      TENON_ENTRY(cublasLtMatrixLayoutInit_internal, start_layout),
      TENON_ENTRY(cublasLtMatmulPreferenceInit_internal, start_preference),
      TENON_ENTRY(cublasLtMatmulPreferenceSetAttribute, set_in_preference),
      TENON_ENTRY(cublasLtMatmulAlgoGetHeuristic, find_algorithms),
      TENON_ENTRY(cublasLtMatmul, multiply)};
  return kFunctions.at(name);
}

}  // namespace tenon::cuda::emulator
