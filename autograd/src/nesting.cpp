#include "nesting.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

#include "tenon/error.h"

namespace tenon::detail {
namespace {

constexpr size_t kKiB = 1024;

// As a kind of its own, it does not get a name in front from each of the levels that it passes.
class NestedTooDeeply final : public Error {
 public:
  using Error::Error;
};

struct Stack {
  uintptr_t lowest = 0;
  size_t size_bytes = 0;  // 0 if the system does not tell
};

Stack stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t size_bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &size_bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(lowest), size_bytes};
}

}  // namespace

void NestingLevel::check_stack(const char* what) const {
  thread_local const Stack stack = stack_of_this_thread();
  // On a fiber's stack, whose size is unknown, this is beyond the thread's.
  const uintptr_t room = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  // The level must have enough left for its kernels, which keep buffers on the stack.
  if (room >= std::clamp(stack.size_bytes / 2, 64 * kKiB, 256 * kKiB)) return;
  throw NestedTooDeeply(
      message("{} are nested {} deep, which fills this thread's stack of {} KiB; nest fewer, or give the "
              "thread a larger stack",
              {what, depth_ + 1, stack.size_bytes / kKiB}));
}

}  // namespace tenon::detail
