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

void add_rows(float* total, const Tensor& rows) {
  const int64_t count = rows.size(0);
  const int64_t width = rows.size(1);
  parallel_for(0, width, round_up(2 * kTaskElements / count + 1, 64), [&](int64_t begin, int64_t end) {
    float* __restrict sums = total;
    std::copy(elements(rows) + begin, elements(rows) + end, sums + begin);
    for (int64_t row = 1; row < count; ++row) {
      const float* __restrict addend = elements(rows) + row * width;
      for (int64_t i = begin; i < end; ++i) sums[i] += addend[i];
    }
  });
}

}  // namespace tenon::cpu
