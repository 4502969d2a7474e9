#pragma once

#include <cstdint>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon::detail {

class ProfileLog;

enum class Activity : uint8_t { Operator, Backward, Range };

/// Times the rest of a scope for the thread's Profiler. It may outlive that profiler.
class ProfileScope {
 public:
  /// Times nothing until `begin`.
  ProfileScope() = default;
  /// Begins at once, if the thread has a profiler.
  ProfileScope(Activity activity, std::string_view name, TensorList inputs = {});
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope() {
    if (log_ != nullptr) [[unlikely]] {
      end();
    }
  }

  /// The thread must have a profiler. The row's name is `name` followed by `suffix`.
  void begin(Activity activity, std::string_view name, std::string_view suffix, std::string_view shapes);
  /// Without this, the scope counts the operations of those inside it.
  void set_flops(double flops) const;

 private:
  void end() noexcept;

  ProfileLog* log_ = nullptr;  // retained
  int64_t call_ = 0;
};

}  // namespace tenon::detail
