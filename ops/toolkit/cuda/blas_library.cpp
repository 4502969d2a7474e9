#include "blas_library.h"

#include <algorithm>

#include "core/src/device/capture.h"

namespace tenon::cuda::blas {
namespace {

Lane make_lane(bool on_own_stream) {
  detail::refuse_in_capture(
      "cuBLAS has to be initialized, which is not possible during a capture, and the first call of the step "
      "did not initialize it; run the same matrix products in every call");
  const char* const doing = "starting cuBLAS";
  Lane lane{.stream = stream()};
  if (on_own_stream) check(cudaStreamCreateWithFlags(&lane.stream, cudaStreamNonBlocking), doing);
  check(cudaEventCreateWithFlags(&lane.event, cudaEventDisableTiming), doing);
  check_status(TENON_BLAS(cublasCreate_v2)(&lane.handle), "starting");
  check_status(TENON_BLAS(cublasSetStream_v2)(lane.handle, lane.stream), "starting");
  // With a workspace of its own, cuBLAS allocates nothing while a graph is captured, and picks the same
  // algorithms as outside. Hopper wants 32 MiB. It comes after the stream, since setting that resets it.
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), doing);
  lane.workspace_bytes = std::min(size_t{32} << 20, total_bytes / 1024);
  check(cudaMalloc(&lane.workspace, lane.workspace_bytes), "allocating cuBLAS's workspace");
  check_status(TENON_BLAS(cublasSetWorkspace_v2)(lane.handle, lane.workspace, lane.workspace_bytes),
               "starting");
  // Partial sums of 16-bit products stay in float32.
  check_status(TENON_BLAS(cublasSetMathMode)(lane.handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
               "starting");
  return lane;
}

// The header overloads this name, so the type is spelled out, and the cast below checks it.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                            const void*, cudaDataType, int, long long, const void*, cudaDataType, int,
                            long long, const void*, void*, cudaDataType, int, long long, int,
                            cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<Gemm*>(cublasGemmStridedBatchedEx))>);

}  // namespace

void check_status(cublasStatus_t status, const char* doing) {
  TENON_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed while {}: {}", doing,
              TENON_BLAS(cublasGetStatusString)(status));
}

cudaDataType type_of(Dtype dtype) {
  if (dtype == kFloat16) return CUDA_R_16F;
  if (dtype == kBFloat16) return CUDA_R_16BF;
  return dtype == kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t precision_of(Dtype dtype) {
  if (dtype == kFloat64) return CUBLAS_COMPUTE_64F;
  return dtype == kFloat32 && allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

int narrowed(int64_t size) {
  TENON_CHECK(size <= INT32_MAX, "cuBLAS takes sizes below 2^31, got {}", size);
  return static_cast<int>(size);
}

Factor::Factor(const Tensor& given) : matrices(given), leading(given.size(2)) {
  const auto line_step = [&](int64_t along, int64_t across) -> int64_t {
    if (given.size(along) > 1 && given.stride(along) != 1) return 0;
    const int64_t step = given.stride(across);
    if (step >= given.size(along) && step <= INT32_MAX) return step;
    // The stride of a dimension of size 1 can be anything.
    return given.size(across) == 1 ? given.size(along) : 0;
  };
  // A single column fits both ways. Its own stride is the better leading dimension, since 1 is never aligned.
  const bool is_plain_column = given.size(2) == 1 && given.stride(1) == 1;
  if (line_step(2, 1) > 0 && !is_plain_column) {
    leading = line_step(2, 1);
  } else if (line_step(1, 2) > 0) {
    operation = CUBLAS_OP_T;
    leading = line_step(1, 2);
  } else {
    matrices = given.clone(MemoryFormat::Contiguous);
  }
}

Handles::OfDevice& Handles::of_current_device() {
  static auto* const by_device = new std::array<OfDevice, kMaxDevices>;
  return by_device->at(current_device());
}

Handles::Handles() : device_(of_current_device()), lock_(device_.mutex) {}

const Lane& Handles::lane(size_t number) {
  Lane& wanted = device_.lanes.at(number);
  if (!wanted.handle) wanted = make_lane(number > 0);
  return wanted;
}

void multiply_on(const Lane& lane, const Tensor& out, const Factor& left, const Factor& right,
                 bool accumulates) {
  const Tensor& a = left.matrices;
  const Tensor& b = right.matrices;
  const int m = narrowed(a.size(1));
  const int n = narrowed(b.size(2));
  const Dtype dtype = out.dtype();
  const cudaDataType type = type_of(dtype);
  static Gemm* const gemm = reinterpret_cast<Gemm*>(blas_function("cublasGemmStridedBatchedEx"));
  // See Note [Columns].
  check_status(
      gemm(lane.handle, right.operation, left.operation, n, m, narrowed(a.size(2)), one_or_zero(true, dtype),
           array_of(b).data, type, narrowed(right.leading), b.stride(0), array_of(a).data, type,
           narrowed(left.leading), a.stride(0), one_or_zero(accumulates, dtype), array_of(out).data, type, n,
           int64_t{m} * n, narrowed(a.size(0)), precision_of(dtype), CUBLAS_GEMM_DEFAULT),
      "multiplying matrices");
  ++counters.launches;
}

}  // namespace tenon::cuda::blas
