#pragma once

#include <cstddef>

#include "tenon/step_options.h"

namespace tenon::cuda {

/// While an optimizer's step is captured: where on the GPU each replay finds the rule that `write` makes of
/// its options. Otherwise null.
const void* live_rule(size_t size_bytes, void (*write)(const AnyStep& step, void* rule));

}  // namespace tenon::cuda
