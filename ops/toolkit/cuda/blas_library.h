// What the callers of cuBLAS share: its functions, a GPU's handles, and tensors in its terms.
//
// Note [Columns]: cuBLAS reads matrices by columns, so to it a row-major C = A B is C' = B' A'.
#pragma once

#include <cublas_v2.h>

#include <array>
#include <mutex>

#include "blas.h"
#include "operands.h"

/// A function of cuBLAS or cuBLASLt, which is looked up once.
#define TENON_BLAS(name)                                                                   \
  ([] {                                                                                    \
    static auto* const function = reinterpret_cast<decltype(&name)>(blas_function(#name)); \
    return function;                                                                       \
  }())

namespace tenon::cuda::blas {

void check_status(cublasStatus_t status, const char* doing);

cudaDataType type_of(Dtype dtype);
cublasComputeType_t precision_of(Dtype dtype);
/// Throws unless the size fits.
int narrowed(int64_t size);

/// A batch of matrices whose rows or columns have no gaps inside them: the given one, or else a copy.
struct Factor {
  explicit Factor(const Tensor& given);

  /// Whether every row or column of the first matrix starts at a multiple of 16 bytes.
  bool is_aligned() const {
    return starts_aligned(matrices.data_ptr()) && leading * matrices.element_size() % 16 == 0;
  }

  Tensor matrices;
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t leading = 0;
};

/// A handle, and the stream and the workspace that it uses.
struct Lane {
  cublasHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  /// For ordering the lanes.
  cudaEvent_t event = nullptr;
};

/// The use of the current GPU's handles, which serve one thread at a time.
class Handles {
 public:
  static constexpr size_t kLanes = 2;

  Handles();
  /// Lane 0 is on Tenon's stream. Each is made when it is first wanted.
  const Lane& lane(size_t number = 0);

 private:
  struct OfDevice {
    std::mutex mutex;
    std::array<Lane, kLanes> lanes;
  };
  static OfDevice& of_current_device();

  OfDevice& device_;
  std::lock_guard<std::mutex> lock_;
};

/// `out` is contiguous, and is added to if `accumulates`.
void multiply_on(const Lane& lane, const Tensor& out, const Factor& left, const Factor& right,
                 bool accumulates);

}  // namespace tenon::cuda::blas
