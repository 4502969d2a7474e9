// What the host's side of every kernel needs: tensors as arrays, and registration.
#pragma once

#include "arrays.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/cuda_backend/runtime.h"
#include "ops/pointwise/formula_ids.h"
#include "ops/support/rules.h"
#include "ops/support/staging.h"

namespace tenon::cuda {

/// Throws unless the tensor is absent or on the current GPU.
Array array_of(const Tensor& tensor);

template <class T>
T* pointer_to(const Tensor& tensor) {
  return static_cast<T*>(array_of(tensor).data);
}

/// To 16 bytes, as wide loads and the libraries' fast algorithms need.
inline bool starts_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

/// The host's 1 or 0, in the type in which cuBLAS and cuDNN scale a result of that dtype.
inline const void* one_or_zero(bool one, Dtype dtype) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  return dtype == kFloat64 ? static_cast<const void*>(kDoubles + one) : kFloats + one;
}

/// In the memory order of the first operand. `sizes` holds at least one element.
Walk walk_of(IntArrayRef sizes, ArrayRef<DimVector> operand_strides);

/// The operands have the rank of `sizes`, which holds at least one element.
Lines lines_of(IntArrayRef sizes, int64_t dim, TensorList operands);

/// Copies between tensors on one GPU, or from a 0-dimensional one on the CPU.
void convert(const Tensor& destination, const Tensor& source);

/// Writes a formula that has no parameters to `out`, which may be one of the inputs. Those broadcast to it.
void apply_formula(FormulaId formula, const Tensor& out, ArrayRef<const Tensor*> inputs);

inline const Tensor& first_of(const Tensor& outputs) { return outputs; }
inline const Tensor& first_of(const std::vector<Tensor>& outputs) { return outputs[0]; }
template <class... Tensors>
const Tensor& first_of(const std::tuple<Tensors...>& outputs) {
  return std::get<0>(outputs);
}

/// Adds a kernel that runs with its output's GPU as the current one.
template <auto kKernel, class Handle>
void add_kernel(const Handle& handle, DtypeSet dtypes = kAllDtypes) {
  handle.add_kernel(kCUDA, dtypes, [](auto& outputs, const auto&... arguments) -> void {
    const DeviceGuard guard(first_of(outputs).device().index());
    kKernel(outputs, arguments...);
  });
}

}  // namespace tenon::cuda
