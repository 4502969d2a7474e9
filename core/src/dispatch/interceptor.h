// The one way to observe, change or answer the operator calls of a thread. See docs/architecture.md.
#pragma once

#include <utility>

#include "tenon/detail/call.h"

namespace tenon::detail {

class Interceptor;

/// The newest of this thread's interceptors, or null. Without one, a call pays for this test alone.
extern constinit thread_local Interceptor* innermost_interceptor;

/// Runs a call with autograd and the kernel, and with no interceptor. The autograd layer defines it.
bool run_call(const Operator& op, const Call& call, Outputs* outputs);

/// The ways in which code that is not an operator can get at a tensor's values.
enum class HostRead : uint8_t { Item, Pointer, Copy };

/// Receives each operator call of this thread during its lifetime, before the interceptors that are older.
/// That includes the calls that it makes itself, and those that a reference makes.
class Interceptor {
 public:
  Interceptor() : outer_(std::exchange(innermost_interceptor, this)) {}
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() { leave(); }

  /// Fills `outputs`, either itself or through `next`, and returns true. If `outputs` is null, the call is in
  /// place. Returning false then declines it, and the caller repeats it as an ordinary call and a copy.
  virtual bool intercept(const Operator& op, const Call& call, Outputs* outputs) = 0;

  /// Tells this thread's interceptors that the tensor's values are about to be read outside any operator, or
  /// by a kernel.
  static void announce_read(const Tensor& tensor, HostRead how) {
    for (Interceptor* next = innermost_interceptor; next != nullptr; next = next->outer_)
      next->before_host_read(tensor, how);
  }

  /// The next older interceptor, or null.
  Interceptor* outer() const { return outer_; }

 protected:
  virtual void before_host_read(const Tensor& /*tensor*/, HostRead /*how*/) {}

  /// Passes a call to the older interceptors, and from there to autograd and the kernel.
  bool next(const Operator& op, const Call& call, Outputs* outputs) const {
    return outer_ != nullptr ? outer_->intercept(op, call, outputs) : run_call(op, call, outputs);
  }

  /// Stops receiving calls. Interceptors need not end in the reverse order of their starts.
  void leave() noexcept {
    Interceptor** link = &innermost_interceptor;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
  }

 private:
  Interceptor* outer_;
};

}  // namespace tenon::detail
