// Random numbers in a captured step. See Note [Capture].
#pragma once

#include "core/src/tensor/host_device.h"
#include "tenon/generator.h"

namespace tenon::detail {

/// Set in the offset of a stream that was reserved during a capture. No generator counts that far. The key is
/// then the address of the variable that holds each replay's stream.
inline constexpr uint64_t kReplayedStream = uint64_t{1} << 63;

/// The stream to draw from. Every kernel on a device that can capture passes its stream through this, once.
TENON_HD inline RandomStream resolved(RandomStream stream) {
  if (stream.offset < kReplayedStream) return stream;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the public struct has no room for a pointer
  const RandomStream current = *reinterpret_cast<const RandomStream*>(stream.key);
  return {current.key, current.offset + (stream.offset - kReplayedStream)};
}

}  // namespace tenon::detail
