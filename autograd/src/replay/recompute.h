#pragma once

namespace tenon::detail {

/// While this is above 0, `recompute` on this thread just calls its function. A scope raises it if a replay
/// after the scope's end would compute something else.
extern constinit thread_local int recomputation_pauses;

}  // namespace tenon::detail
