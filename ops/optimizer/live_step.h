// How an optimizer's options reach the kernels of a captured step. See Note [Capture].
#pragma once

#include <memory>
#include <utility>

#include "tenon/step_options.h"

namespace tenon {

/// For a scope, says where each replay will find the options of the step operators that this thread calls.
class LiveStep {
 public:
  explicit LiveStep(std::shared_ptr<const AnyStep> options) : options_(std::move(options)) { current = this; }
  LiveStep(const LiveStep&) = delete;
  LiveStep& operator=(const LiveStep&) = delete;
  ~LiveStep() { current = nullptr; }

  /// Null if the options are those of the call for good.
  static std::shared_ptr<const AnyStep> options() { return current != nullptr ? current->options_ : nullptr; }

 private:
  static inline constinit thread_local const LiveStep* current = nullptr;

  std::shared_ptr<const AnyStep> options_;
};

}  // namespace tenon
