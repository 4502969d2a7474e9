#pragma once

#include <string_view>

#include "tenon/profiler.h"

namespace tenon::detail {

extern constinit thread_local Profiler* active_profiler;

/// Times a scope for the thread's Profiler, under `name` followed by `suffix`. Without one it costs a test.
class ProfileScope {
 public:
  explicit ProfileScope(std::string_view name, std::string_view suffix = {}) : profiler_(active_profiler) {
    if (profiler_) [[unlikely]] {
      start(name, suffix);
    }
  }
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope() {
    if (profiler_) [[unlikely]] {
      finish();
    }
  }

 private:
  void start(std::string_view name, std::string_view suffix);
  void finish() noexcept;

  Profiler* profiler_;
  ProfileScope* parent_ = nullptr;
  size_t row_ = 0;
  double started_seconds_ = 0;
};

}  // namespace tenon::detail
