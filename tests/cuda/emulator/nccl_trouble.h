// Makes the emulated NCCL fail as a real one does.
#pragma once

#include <cstdint>

namespace tenon::cuda::emulator {

/// With either trouble, the next collective holds up the stream until its communicator is aborted. Only a
/// broken link is reported as an error.
enum class NcclTrouble : uint8_t { None, StoppedRank, BrokenLink };
inline constinit NcclTrouble nccl_trouble = NcclTrouble::None;

/// Null unless a collective holds up the stream.
inline constinit const void* stuck_communicator = nullptr;

}  // namespace tenon::cuda::emulator
