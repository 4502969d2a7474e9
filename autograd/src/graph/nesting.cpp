#include "nesting.h"

#include <algorithm>

#include "core/src/cpu/thread_stack.h"
#include "tenon/error.h"

namespace tenon::detail {
namespace {

constexpr size_t kKiB = 1024;

// As a kind of its own, it does not get a name in front from each of the levels that it passes.
class NestedTooDeeply final : public Error {
 public:
  using Error::Error;
};

}  // namespace

void NestingLevel::check_stack(const char* what) const {
  const ThreadStack& stack = this_thread_stack();
  // On a fiber's stack, whose size is unknown, this is beyond the thread's.
  const size_t room = stack.height_of(__builtin_frame_address(0));
  // The level must have enough left for its kernels, which keep buffers on the stack.
  if (room >= std::clamp(stack.size_bytes / 2, 64 * kKiB, 256 * kKiB)) return;
  throw NestedTooDeeply(
      message("{} are nested {} deep, which fills this thread's stack of {} KiB; nest fewer, or give the "
              "thread a larger stack",
              {what, depth_ + 1, stack.size_bytes / kKiB}));
}

}  // namespace tenon::detail
