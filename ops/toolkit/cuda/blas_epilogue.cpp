// Products to which cuBLASLt adds a bias, and perhaps applies GELU, while it writes them.

#include <cublasLt.h>

#include "blas_library.h"

namespace tenon::cuda {
namespace {

using namespace blas;

constexpr const char* kDescribing = "describing a product";

// The descriptors are plain structs that own nothing, so they live on the stack.
struct Operation {
  cublasLtMatmulDescOpaque_t descriptor;

  explicit Operation(Dtype dtype) {
    check_status(TENON_BLAS(cublasLtMatmulDescInit_internal)(
                     &descriptor, sizeof(descriptor), precision_of(dtype), type_of(detail::widened(dtype))),
                 kDescribing);
  }
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    check_status(TENON_BLAS(cublasLtMatmulDescSetAttribute)(&descriptor, attribute, &value, sizeof(value)),
                 kDescribing);
  }
};

// As the matrix lies in memory, before any transposition. See Note [Columns].
cublasLtMatrixLayoutOpaque_t layout_of(const Factor& factor) {
  const Tensor& matrix = factor.matrices;
  const bool transposed = factor.operation == CUBLAS_OP_T;
  cublasLtMatrixLayoutOpaque_t layout;
  check_status(TENON_BLAS(cublasLtMatrixLayoutInit_internal)(&layout, sizeof(layout), type_of(matrix.dtype()),
                                                             matrix.size(transposed ? 1 : 2),
                                                             matrix.size(transposed ? 2 : 1), factor.leading),
               kDescribing);
  return layout;
}

cublasLtMatmulPreferenceOpaque_t preference_for(const Lane& lane) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check_status(TENON_BLAS(cublasLtMatmulPreferenceInit_internal)(&preference, sizeof(preference)),
               kDescribing);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_status(
        TENON_BLAS(cublasLtMatmulPreferenceSetAttribute)(&preference, attribute, &value, sizeof(value)),
        kDescribing);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{lane.workspace_bytes});
  // Partial sums stay in float32, and are added in a fixed order.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(alignment, uint32_t{16});
  return preference;
}

cublasLtEpilogue_t kind_of(const Epilogue& epilogue) {
  if (!epilogue.applies_gelu) return CUBLASLT_EPILOGUE_BIAS;
  return epilogue.before_gelu.defined() ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_BIAS;
}

}  // namespace

bool multiply_with_epilogue(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) {
  const Factor left(a);
  const Factor right(b);
  const Factor result(out.view({1, a.size(1), b.size(2)}));
  const void* const bias = array_of(epilogue.bias).data;
  if (!left.is_aligned() || !right.is_aligned() || !result.is_aligned() || result.operation != CUBLAS_OP_N ||
      !starts_aligned(bias))
    return false;
  Operation operation(out.dtype());
  operation.set(CUBLASLT_MATMUL_DESC_TRANSA, right.operation);
  operation.set(CUBLASLT_MATMUL_DESC_TRANSB, left.operation);
  operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE, kind_of(epilogue));
  operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  if (epilogue.before_gelu.defined()) {
    operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, array_of(epilogue.before_gelu).data);
    operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, result.leading);
  }
  auto first = layout_of(right);
  auto second = layout_of(left);
  auto written = layout_of(result);

  Handles handles;
  const Lane& lane = handles.lane();
  // A handle of cuBLAS holds one of cuBLASLt.
  auto* const handle = reinterpret_cast<cublasLtHandle_t>(lane.handle);
  auto preference = preference_for(lane);
  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  const cublasStatus_t status = TENON_BLAS(cublasLtMatmulAlgoGetHeuristic)(
      handle, &operation.descriptor, &first, &second, &written, &written, &preference, 1, &best, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_status(status, "choosing an algorithm");
  if (found == 0) return false;
  void* const data = array_of(out).data;
  check_status(
      TENON_BLAS(cublasLtMatmul)(handle, &operation.descriptor, one_or_zero(true, out.dtype()),
                                 array_of(right.matrices).data, &first, array_of(left.matrices).data, &second,
                                 one_or_zero(false, out.dtype()), data, &written, data, &written, &best.algo,
                                 lane.workspace, lane.workspace_bytes, lane.stream),
      "multiplying matrices");
  ++counters.launches;
  return true;
}

}  // namespace tenon::cuda
