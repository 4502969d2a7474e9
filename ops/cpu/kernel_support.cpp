#include "kernel_support.h"

namespace tenon::cpu {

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
