#include "kernel_support.h"

namespace tenon::cpu {
namespace {

template <class T>
void add_rows_of(char* total, Dtype dtype, const Tensor& rows) {
  constexpr int64_t kAtOnce = 1024;
  const int64_t count = rows.size(0);
  const int64_t width = rows.size(1);
  const detail::ConvertRun convert = detail::converter(dtype, rows.dtype());
  parallel_for(0, width, round_up(2 * kTaskElements / count + 1, 64), [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kAtOnce) {
      const int64_t size = std::min(kAtOnce, end - begin);
      T sums[kAtOnce];
      std::copy_n(elements<T>(rows) + begin, size, sums);
      for (int64_t row = 1; row < count; ++row) {
        const T* addend = elements<T>(rows) + row * width + begin;
        for (int64_t i = 0; i < size; ++i) sums[i] += addend[i];
      }
      convert(total + begin * element_size(dtype), 1, sums, 1, size);
    }
  });
}

}  // namespace

char* scratch_bytes(int64_t size_bytes, Scratch use) {
  // Kept from task to task, so that they stay in this core's cache. The pointer has no destructor, so it is
  // still sound in an operator that runs during exit, after the cleanup.
  using Buffers = std::array<Tensor, static_cast<size_t>(Scratch::Decoded) + 1>;
  thread_local Buffers* buffers = nullptr;
  thread_local const struct Cleanup {
    ~Cleanup() { delete std::exchange(buffers, nullptr); }
  } cleanup;
  if (buffers == nullptr) buffers = new Buffers;
  Tensor& buffer = (*buffers)[static_cast<size_t>(use)];
  if (!buffer.defined() || buffer.numel() < size_bytes) buffer = detail::allocate({size_bytes}, kUInt8);
  return elements<char>(buffer);
}

void add_rows(void* total, Dtype dtype, const Tensor& rows) {
  if (rows.dtype() == kInt32) return add_rows_of<int32_t>(static_cast<char*>(total), dtype, rows);
  detail::visit_widened(rows.dtype(),
                        [&]<class T>() { add_rows_of<T>(static_cast<char*>(total), dtype, rows); });
}

}  // namespace tenon::cpu
