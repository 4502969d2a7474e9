// cuBLAS reads by columns, to which a row-major C = A B is C' = B' A'.

#include "blas.h"

#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "capture.h"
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

Blas& current_blas() {
  static auto* const by_device = new std::array<Blas, kMaxDevices>;
  return by_device->at(current_device());
}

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

cublasComputeType_t precision_of(Dtype dtype) {
  if (dtype == kFloat64) return CUBLAS_COMPUTE_64F;
  return dtype == kFloat32 && allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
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

// Calls `body` with the current GPU's handle.
template <class Body>
void with_handle(const Body& body) {
  Blas& blas = current_blas();
  const std::lock_guard lock(blas.mutex);
  if (!blas.handle) blas.handle = make_handle();
  check_blas(body(blas.handle), "multiplying matrices");
  ++counters.launches;
}

// cuBLAS cannot see the addresses in a table on the GPU, so for tensor cores it assumes that they are
// aligned.
bool can_be_grouped(const MatrixProduct& product) {
  const Dtype dtype = product.out.dtype();
  const auto is_aligned = [](const Tensor& t) { return starts_aligned(t.data_ptr()); };
  return (element_size(dtype) > 2 && precision_of(dtype) != CUBLAS_COMPUTE_32F_FAST_TF32) ||
         (is_aligned(product.out) && is_aligned(product.a) && is_aligned(product.b));
}

}  // namespace

Tensor readable_by_blas(const Tensor& matrices) { return Factor(matrices).matrices; }

void multiply(const Tensor& out, const Tensor& a, const Tensor& b, bool accumulates) {
  const Factor left(a);
  const Factor right(b);
  const int m = narrowed(a.size(1));
  const int n = narrowed(b.size(2));
  const cudaDataType type = type_of(out.dtype());
  static Gemm* const gemm = loaded<Gemm>("cublasGemmStridedBatchedEx");
  with_handle([&](cublasHandle_t handle) {
    return gemm(handle, right.operation, left.operation, n, m, narrowed(a.size(2)),
                one_or_zero(true, out.dtype()), array_of(right.matrices).data, type, narrowed(right.leading),
                right.matrices.stride(0), array_of(left.matrices).data, type, narrowed(left.leading),
                left.matrices.stride(0), one_or_zero(accumulates, out.dtype()), array_of(out).data, type, n,
                int64_t{m} * n, narrowed(a.size(0)), precision_of(out.dtype()), CUBLAS_GEMM_DEFAULT);
  });
}

void multiply_each(const std::vector<MatrixProduct>& products, bool accumulates) {
  if (products.size() <= 1 || !std::ranges::all_of(products, can_be_grouped)) {
    for (const auto& [out, a, b] : products) multiply(out, a, b, accumulates);
    return;
  }
  const size_t count = products.size();
  std::vector<cublasOperation_t> left_operations(count), right_operations(count);
  std::vector<int> m(count), n(count), k(count), left_leading(count), right_leading(count);
  // cuBLAS may refuse a table that does not itself start at a multiple of 16 bytes.
  const size_t table_step = count + count % 2;
  std::vector<int64_t> addresses(3 * table_step);
  for (size_t i = 0; i < count; ++i) {
    const auto& [out, a, b] = products[i];
    const Factor left(a);
    const Factor right(b);
    left_operations[i] = left.operation;
    right_operations[i] = right.operation;
    m[i] = narrowed(a.size(1));
    n[i] = narrowed(b.size(2));
    k[i] = narrowed(a.size(2));
    left_leading[i] = narrowed(left.leading);
    right_leading[i] = narrowed(right.leading);
    addresses[i] = reinterpret_cast<int64_t>(a.data_ptr());
    addresses[table_step + i] = reinterpret_cast<int64_t>(b.data_ptr());
    addresses[2 * table_step + i] = reinterpret_cast<int64_t>(out.data_ptr());
  }
  const Tensor uploaded = tensor(addresses, products[0].out.options().dtype(kInt64));
  void* const* table = pointer_to<void*>(uploaded);
  const Dtype dtype = products[0].out.dtype();
  const cudaDataType type = type_of(dtype);
  const Tensor alphas = ones({std::ssize(products)}, detail::widened(dtype));
  const Tensor betas = accumulates ? alphas : zeros_like(alphas);
  const std::vector<int> group_sizes(count, 1);
  static auto* const gemm = loaded<decltype(cublasGemmGroupedBatchedEx)>("cublasGemmGroupedBatchedEx");
  with_handle([&](cublasHandle_t handle) {
    return gemm(handle, right_operations.data(), left_operations.data(), n.data(), m.data(), k.data(),
                alphas.data_ptr(), table + table_step, type, right_leading.data(), table, type,
                left_leading.data(), betas.data_ptr(), table + 2 * table_step, type, n.data(),
                narrowed(std::ssize(products)), group_sizes.data(), precision_of(dtype));
  });
}

}  // namespace tenon::cuda
