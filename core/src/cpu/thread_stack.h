#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>

namespace tenon::detail {

struct ThreadStack {
  uintptr_t lowest = 0;
  /// 0 if the system does not tell.
  size_t size_bytes = 0;

  /// The distance from the stack's lowest byte. For an address outside the stack it is at least the size.
  size_t height_of(const void* address) const { return reinterpret_cast<uintptr_t>(address) - lowest; }
};

inline const ThreadStack& this_thread_stack() {
  static thread_local const ThreadStack stack = [] {
    void* lowest = nullptr;
    size_t size_bytes = 0;
    if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &lowest, &size_bytes);
      pthread_attr_destroy(&attributes);
    }
    return ThreadStack{reinterpret_cast<uintptr_t>(lowest), size_bytes};
  }();
  return stack;
}

}  // namespace tenon::detail
