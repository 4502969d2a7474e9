// How the profiler times the kernels of a device that has a queue, without waiting for them.
#pragma once

#include <memory>
#include <optional>

#include "tenon/backend.h"

namespace tenon::detail {

/// Puts marks into one device's queue, and later reads when the device came to them.
class StreamTimer {
 public:
  struct Interval {
    double start_seconds;  ///< since the start of the first
    double seconds;
  };

  StreamTimer() = default;
  StreamTimer(const StreamTimer&) = delete;
  StreamTimer& operator=(const StreamTimer&) = delete;
  virtual ~StreamTimer() = default;

  /// Begins an interval and returns true, unless the queue cannot be timed now.
  virtual bool start() = 0;
  virtual void stop() noexcept = 0;
  /// Each stopped interval once, oldest first. Without `wait`, only those that the device has finished.
  virtual std::optional<Interval> read(bool wait) = 0;
};

/// A service of each Backend whose kernels may still run after they have returned.
using MakeStreamTimer = std::unique_ptr<StreamTimer> (*)(Device device);

}  // namespace tenon::detail
