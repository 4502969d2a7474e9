#pragma once

#include <atomic>
#include <cstdint>

namespace tenon::detail {

extern constinit std::atomic<bool> flush_denormals;

/// Applies set_flush_denormal to this thread for a scope. The CPU keeps that setting for each thread, and
/// the caller's own arithmetic is to stay as it was.
class DenormalScope {
 public:
  DenormalScope() : active_(flush_denormals.load(std::memory_order_relaxed)) {
    if (active_) [[unlikely]] {
      enter();
    }
  }
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;
  ~DenormalScope() {
    if (active_) [[unlikely]] {
      leave();
    }
  }

 private:
  void enter();
  void leave() const;

  bool active_;
  uint64_t control_before_ = 0;
};

}  // namespace tenon::detail
