#include "watcher.h"

#include "core/src/dispatch/dispatch.h"

namespace tenon::detail {

constinit thread_local Watcher* innermost_watcher = nullptr;
constinit thread_local bool WatchedCalls::exists = false;

void tell_watchers(const Operator& op, const Call& call, bool in_place) {
  for_each_watcher([&](Watcher& watcher) { watcher.before_call(op.record(), call); });
  for (const Call::Input& input : call.inputs) {
    const Tensor& tensor = *input.tensor;
    if (!tensor.defined()) continue;
    const bool writes = is_target(op, call, input, in_place);
    for_each_watcher(
        [&](Watcher& watcher) { writes ? watcher.before_write(tensor) : watcher.before_read(tensor); });
  }
}

}  // namespace tenon::detail
