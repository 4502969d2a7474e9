// Autocast as the dispatcher and the composed functions use it.
#pragma once

#include <utility>

#include "tenon/autocast.h"
#include "tenon/operator.h"

namespace tenon::detail {

/// Null while autocast is off.
extern constinit thread_local AutocastScope* active_autocast;

/// Makes a scope one operator to autocast: it converts the arguments, and is off for whatever runs inside.
/// A function that is composed of operators opens with
///
///     if (const AutocastAs cast(AutocastClass::Lower); cast) return function(cast(input), cast(weight));
class AutocastAs {
 public:
  /// `arguments` matter to AutocastClass::Widest alone.
  explicit AutocastAs(AutocastClass kind, ArrayRef<const Tensor*> arguments = {})
      : scope_(std::exchange(active_autocast, nullptr)) {
    if (scope_ != nullptr) choose_dtype(kind, arguments);
  }
  AutocastAs(const AutocastAs&) = delete;
  AutocastAs& operator=(const AutocastAs&) = delete;
  ~AutocastAs() { active_autocast = scope_; }

  /// Whether autocast was on.
  explicit operator bool() const { return scope_ != nullptr; }

  /// Integers, float64 and absent tensors are never converted.
  bool converts(const Tensor& argument) const;
  Tensor operator()(const Tensor& argument) const;

 private:
  void choose_dtype(AutocastClass kind, ArrayRef<const Tensor*> arguments);

  AutocastScope* scope_;
  std::optional<Dtype> dtype_;
};

/// Turns autocast off for a scope.
class NoAutocast : AutocastAs {
 public:
  NoAutocast() : AutocastAs(AutocastClass::Unchanged) {}
};

}  // namespace tenon::detail
