#include "tenon/detail/ref.h"

#include <new>

namespace tenon::detail {
namespace {

constexpr size_t kStep = 32;
constexpr size_t kClasses = 32;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMostBytes = 0;  // reuse would hide a use after free
#else
constexpr size_t kMostBytes = size_t{4} << 20;
#endif

// Freed objects by size, each holding the address of the next. malloc's own cache keeps only seven of a
// size, and a graph is made and freed by the thousand.
struct Spares {
  void* first[kClasses];
  size_t room_bytes;
  bool started;
};
constinit thread_local Spares spares = {};

// Objects that are freed later in the thread's exit find no room, and go back to the system.
struct Cleanup {
  ~Cleanup() {
    spares.room_bytes = 0;
    for (void*& first : spares.first) {
      while (first != nullptr) ::operator delete(std::exchange(first, *static_cast<void**>(first)));
    }
  }
};

size_t class_of(size_t size_bytes) { return (size_bytes + kStep - 1) / kStep; }

}  // namespace

void* RefCounted::operator new(size_t size_bytes) {
  const size_t steps = class_of(size_bytes);
  if (steps < kClasses && spares.first[steps] != nullptr) [[likely]] {
    spares.room_bytes += steps * kStep;
    return std::exchange(spares.first[steps], *static_cast<void**>(spares.first[steps]));
  }
  if (!std::exchange(spares.started, true)) {
    thread_local const Cleanup cleanup;
    spares.room_bytes = kMostBytes;
  }
  return ::operator new(steps * kStep);
}

void RefCounted::operator delete(void* object, size_t size_bytes) noexcept {
  const size_t steps = class_of(size_bytes);
  if (steps >= kClasses || spares.room_bytes < steps * kStep) return ::operator delete(object);
  spares.room_bytes -= steps * kStep;
  ::new (object) void*(spares.first[steps]);
  spares.first[steps] = object;
}

void RefCounted::release() noexcept {
  // A sole owner races with nobody, and skips the locked instruction.
  if (use_count() == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
}

}  // namespace tenon::detail
