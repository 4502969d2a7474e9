// The handle of a forward hook; see Module::register_forward_hook and docs/modules.md.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace tenon::detail {
struct ForwardHooks;
}

namespace tenon::nn {

/// Refers to a forward hook. Destroying the handle does not remove the hook.
class ForwardHookHandle {
 public:
  ForwardHookHandle() = default;

  /// Removes the hook. Does nothing if the hook or its module is gone already.
  void remove() const;

 private:
  friend class Module;
  ForwardHookHandle(std::weak_ptr<tenon::detail::ForwardHooks> hooks, uint64_t id)
      : hooks_(std::move(hooks)), id_(id) {}

  std::weak_ptr<tenon::detail::ForwardHooks> hooks_;
  uint64_t id_ = 0;
};

}  // namespace tenon::nn
