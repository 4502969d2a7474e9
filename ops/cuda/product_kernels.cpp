// Matrix products through cuBLAS. It reads by columns, to which a row-major C = A B is C' = B' A'.

#include <cublas_v2.h>

#include <array>
#include <mutex>

#include "capture.h"
#include "launchers.h"
#include "operands.h"

namespace tenon::cuda {
namespace {

// The header overloads this name, so the type is spelled out, and the cast below checks it.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                            const void*, cudaDataType, int, long long, const void*, cudaDataType, int,
                            long long, const void*, void*, cudaDataType, int, long long, int,
                            cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<Gemm*>(cublasGemmStridedBatchedEx))>);

template <class Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(blas_function(name));
}

void check_blas(cublasStatus_t status, const char* doing) {
  TENON_CHECK(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed while {}: {}", doing,
              loaded<decltype(cublasGetStatusString)>("cublasGetStatusString")(status));
}

struct Blas {
  std::mutex mutex;  // a handle serves one thread at a time
  cublasHandle_t handle = nullptr;
};

cublasHandle_t make_handle() {
  detail::refuse_in_capture("cuBLAS has to start, which the first call did not need");
  cublasHandle_t handle = nullptr;
  check_blas(loaded<decltype(cublasCreate_v2)>("cublasCreate_v2")(&handle), "starting");
  check_blas(loaded<decltype(cublasSetStream_v2)>("cublasSetStream_v2")(handle, stream()), "starting");
  // With a workspace of its own, cuBLAS allocates nothing while a graph is captured, and picks the same
  // algorithms as outside. Hopper wants 32 MiB. It comes after the stream, since setting that resets it.
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "starting cuBLAS");
  const size_t workspace_bytes = std::min(size_t{32} << 20, total_bytes / 1024);
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, workspace_bytes), "allocating cuBLAS's workspace");
  check_blas(
      loaded<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2")(handle, workspace, workspace_bytes),
      "starting");
  // Partial sums of 16-bit products stay in float32.
  check_blas(loaded<decltype(cublasSetMathMode)>("cublasSetMathMode")(
                 handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
             "starting");
  return handle;
}

cudaDataType type_of(Dtype dtype) {
  if (dtype == kFloat16) return CUDA_R_16F;
  if (dtype == kBFloat16) return CUDA_R_16BF;
  return dtype == kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

int narrowed(int64_t size) {
  TENON_CHECK(size <= INT32_MAX, "cuBLAS takes sizes below 2^31, got {}", size);
  return static_cast<int>(size);
}

// A batch of matrices whose rows or columns have no gaps inside them.
struct Factor {
  Tensor matrices;
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t leading = 0;

  explicit Factor(const Tensor& t) : matrices(t), leading(t.size(2)) {
    // The stride of a dimension of size 1 can be anything.
    const auto line_step = [&](int64_t along, int64_t across) -> int64_t {
      if (t.size(along) > 1 && t.stride(along) != 1) return 0;
      if (t.size(across) == 1) return t.size(along);
      return t.stride(across) >= t.size(along) && t.stride(across) <= INT32_MAX ? t.stride(across) : 0;
    };
    if (line_step(2, 1) > 0) {
      leading = line_step(2, 1);
    } else if (line_step(1, 2) > 0) {
      operation = CUBLAS_OP_T;
      leading = line_step(1, 2);
    } else {
      matrices = t.clone(MemoryFormat::Contiguous);
    }
  }
};

// Batches of matrices. `out` is contiguous, and is added to if `accumulates`.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, bool accumulates) {
  const Factor left(a);
  const Factor right(b);
  const int m = narrowed(a.size(1));
  const int n = narrowed(b.size(2));
  const cudaDataType type = type_of(out.dtype());
  cublasComputeType_t precision =
      out.dtype() == kFloat32 && allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto number = [&](int value) -> const void* {
    return type == CUDA_R_64F ? static_cast<const void*>(kDoubles + value) : kFloats + value;
  };
  if (type == CUDA_R_64F) precision = CUBLAS_COMPUTE_64F;

  static Gemm* const gemm = loaded<Gemm>("cublasGemmStridedBatchedEx");
  static auto* const by_device = new std::array<Blas, kMaxDevices>;
  Blas& blas = by_device->at(current_device());
  const std::lock_guard lock(blas.mutex);
  if (!blas.handle) blas.handle = make_handle();
  check_blas(gemm(blas.handle, right.operation, left.operation, n, m, narrowed(a.size(2)), number(1),
                  array_of(right.matrices).data, type, narrowed(right.leading), right.matrices.stride(0),
                  array_of(left.matrices).data, type, narrowed(left.leading), left.matrices.stride(0),
                  number(accumulates ? 1 : 0), array_of(out).data, type, n, int64_t{m} * n,
                  narrowed(a.size(0)), precision, CUBLAS_GEMM_DEFAULT),
             "multiplying matrices");
  ++counters.launches;
}

void product_kernel(Tensor& out, const Tensor& self, const Tensor& mat2) {
  if (out.numel() == 0 || self.size(-1) == 0) return detail::fill_elements(out, 0);
  const Tensor a = self.dim() == 2 ? self.unsqueeze(0) : self;
  const Tensor b = self.dim() == 2 ? mat2.unsqueeze(0) : mat2;
  if (out.is_floating_point()) return multiply(out, a, b, false);
  launch_integer_product({array_of(out),
                          array_of(a),
                          array_of(b),
                          {a.stride(0), a.stride(1), a.stride(2)},
                          {b.stride(0), b.stride(1), b.stride(2)},
                          a.size(0),
                          a.size(1),
                          b.size(2),
                          a.size(2)});
}

void linear_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  if (bias.defined()) detail::copy_elements(out, bias);
  if (out.numel() == 0 || weight.size(1) == 0) return bias.defined() ? void() : detail::fill_elements(out, 0);
  multiply(out, input.reshape({1, -1, weight.size(1)}), weight.t().unsqueeze(0), bias.defined());
}

}  // namespace

void add_product_kernels() {
  add_kernel<product_kernel>(op::mm);
  add_kernel<product_kernel>(op::bmm);
  add_kernel<linear_kernel>(op::linear, kFloatingDtypes);
}

}  // namespace tenon::cuda
