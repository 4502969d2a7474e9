#include "kernel_support.h"

namespace tenon::cpu {

Tensor staged(const Tensor& tensor, MemoryFormat format, Dtype dtype) {
  if (!tensor.defined() || (tensor.dtype() == dtype && tensor.is_contiguous(format))) return tensor;
  return op::convert(tensor, kCPU, dtype, format);
}

void write_staged(const Tensor& out, MemoryFormat format, Dtype dtype,
                  const std::function<void(const Tensor&)>& kernel) {
  if (out.numel() == 0) return;
  if (out.dtype() == dtype && out.is_contiguous(format)) return kernel(out);
  const Tensor result = empty(out.sizes(), dtype, format);
  kernel(result);
  detail::copy_elements(out, result);
}

float* task_scratch(int64_t floats) {
  // Kept from task to task, so that it stays in this core's cache. The pointer has no destructor, so it is
  // still sound in an operator that runs during exit, after the cleanup.
  thread_local Tensor* buffer = nullptr;
  thread_local const struct Cleanup {
    ~Cleanup() { delete std::exchange(buffer, nullptr); }
  } cleanup;
  if (buffer == nullptr) buffer = new Tensor;
  if (!buffer->defined() || buffer->numel() < floats) *buffer = detail::allocate({floats}, kFloat32);
  return elements(*buffer);
}

}  // namespace tenon::cpu
