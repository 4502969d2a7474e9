#pragma once

#include <memory>

#include "tenon/dtype.h"

namespace tenon {

namespace detail {
struct AutocastScope;
}

/// For a scope, this thread's products and convolutions run in a 16-bit dtype, and the operators that need
/// range or precision run in float32, on any device. See docs/mixed-precision.md.
class AutocastGuard {
 public:
  /// kBFloat16 or kFloat16; or kFloat32, which turns autocast off.
  [[nodiscard]] explicit AutocastGuard(Dtype dtype);
  AutocastGuard(const AutocastGuard&) = delete;
  AutocastGuard& operator=(const AutocastGuard&) = delete;
  ~AutocastGuard();

 private:
  std::unique_ptr<detail::AutocastScope> scope_;
  detail::AutocastScope* previous_;
};

/// Returns the dtype of this thread's innermost AutocastGuard, or kFloat32 if autocast is off.
Dtype autocast_dtype();

}  // namespace tenon
