#pragma once

namespace tenon {

/// Whether this thread's operators are recorded for a backward pass. On by default.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool enabled);
};

/// Sets this thread's GradMode for a scope.
class AutoGradMode {
 public:
  [[nodiscard]] explicit AutoGradMode(bool enabled) : previous_(GradMode::is_enabled()) {
    GradMode::set_enabled(enabled);
  }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(previous_); }

 private:
  bool previous_;
};

/// Turns gradient recording off for a scope.
class NoGradGuard : AutoGradMode {
 public:
  [[nodiscard]] NoGradGuard() : AutoGradMode(false) {}
};

/// Turns gradient recording off for a scope, or turns it on if `enabled` is false.
class InferenceMode : AutoGradMode {
 public:
  [[nodiscard]] explicit InferenceMode(bool enabled = true) : AutoGradMode(!enabled) {}
};

}  // namespace tenon
