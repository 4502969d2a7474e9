#pragma once

#include <utility>

#include "autograd/src/graph/graph.h"
#include "core/src/dispatch/interceptor.h"

namespace tenon::detail {

class Watcher;

/// The newest of this thread's watchers, or null.
extern constinit thread_local Watcher* innermost_watcher;

/// Tells the thread's watchers of a call, and of the tensors that it reads and writes.
void tell_watchers(const Operator& op, const Call& call, bool in_place);

/// Tells the thread's watchers of each call. One serves them all, since they may nest very deeply.
class WatchedCalls final : Interceptor {
 public:
  WatchedCalls() { exists = true; }
  ~WatchedCalls() override { exists = false; }

  static constinit thread_local bool exists;

 private:
  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    tell_watchers(op, call, outputs == nullptr);
    return next(op, call, outputs);
  }
};

/// Sees which tensors this thread reads, writes and saves during its lifetime. Watchers nest.
class Watcher {
 public:
  Watcher() : outer_(std::exchange(innermost_watcher, this)) {
    if (!WatchedCalls::exists) calls_.emplace();
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  virtual ~Watcher() { innermost_watcher = outer_; }

  Watcher* outer() const { return outer_; }

  /// Whether this thread allocated the tensor's storage since the watcher began.
  bool made(const Tensor& tensor) const {
    const uint64_t serial = tensor.impl().storage->serial();
    return serial >= first_serial_ && serial < Storage::next_serial();
  }

  // Every watcher hears of these.
  virtual void before_call(const OperatorRecord& /*op*/, const Call& /*call*/) {}
  virtual void before_read(const Tensor& /*tensor*/) {}
  virtual void before_write(const Tensor& /*tensor*/) {}
  virtual void before_recorded_write(const Tensor& /*tensor*/) {}

  /// Only the innermost hears of a finished node. It may pack the node's saved tensors, and then passes it
  /// on.
  virtual void recorded(const Ref<Node>& node) { pass_on(node); }
  /// Announces the node to the watchers outside this one.
  void pass_on(const Ref<Node>& node) const;

 private:
  Watcher* outer_;
  std::optional<WatchedCalls> calls_;
  uint64_t first_serial_ = Storage::next_serial();
};

/// Hides the thread's watchers for a scope, except `visible` and those outside it.
class HideWatchers {
 public:
  explicit HideWatchers(Watcher* visible = nullptr) : hidden_(std::exchange(innermost_watcher, visible)) {}
  HideWatchers(const HideWatchers&) = delete;
  HideWatchers& operator=(const HideWatchers&) = delete;
  ~HideWatchers() { innermost_watcher = hidden_; }

 private:
  Watcher* hidden_;
};

inline void announce(const Ref<Node>& node) {
  if (innermost_watcher) [[unlikely]] {
    innermost_watcher->recorded(node);
  }
}

inline void Watcher::pass_on(const Ref<Node>& node) const {
  const HideWatchers passed(outer_);
  announce(node);
}

/// Calls `tell(watcher)` for each of this thread's watchers, innermost first.
template <class Tell>
void for_each_watcher(const Tell& tell) {
  for (Watcher* watcher = innermost_watcher; watcher != nullptr; watcher = watcher->outer()) tell(*watcher);
}

}  // namespace tenon::detail
