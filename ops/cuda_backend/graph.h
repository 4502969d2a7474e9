// Stream capture, and the memory that a graph keeps. See Note [Capture].
#pragma once

#include "core/src/device/capture.h"

namespace tenon::cuda {

std::unique_ptr<detail::DeviceGraph> capture_graph(Device device, const std::function<void()>& work);

/// A block that stays reserved for the graph that this thread is capturing. Null if it is capturing none.
void* allocate_in_graph(int64_t size_bytes);
/// Takes a block back if it came from there.
bool return_to_graph(void* block) noexcept;

}  // namespace tenon::cuda
