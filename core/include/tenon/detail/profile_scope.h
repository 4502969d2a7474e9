#pragma once

#include <cstdint>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon::detail {

class ProfileLog;

enum class Activity : uint8_t { Operator, Backward, Range };

/// Times the rest of a scope for the thread's Profiler. The scope may outlive the profiler.
class ProfileScope {
 public:
  /// Times nothing until `begin` is called.
  ProfileScope() = default;
  /// Starts timing at once, if the thread has a profiler.
  ProfileScope(Activity activity, std::string_view name, TensorList inputs = {});
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope() {
    if (log_ != nullptr) [[unlikely]] {
      end();
    }
  }

  /// Starts timing. The thread must have a profiler. The profile row is named `name` followed by `suffix`.
  void begin(Activity activity, std::string_view name, std::string_view suffix, std::string_view shapes);
  /// Sets the scope's count of floating-point operations. By default the count is the sum
  /// over the nested scopes.
  void set_flops(double flops) const;

 private:
  void end() noexcept;

  ProfileLog* log_ = nullptr;  // this scope holds a reference to the log
  int64_t call_ = 0;
};

}  // namespace tenon::detail
