#pragma once

#include "tenon/tensor.h"

namespace tenon::detail {

using ItemHook = void (*)(const Tensor&);

/// If set, sees each tensor of which this thread calls `item`, which is no operator and so passes no watcher.
extern constinit thread_local ItemHook before_item;

}  // namespace tenon::detail
