#pragma once

namespace tenon::cuda {

/// Has the profiler time the GPUs' kernels with CUDA's events.
void add_event_timer();

}  // namespace tenon::cuda
