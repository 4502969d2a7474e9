// What the host has to redo for each replay of a captured step.
//
// Note [Capture]: while a step is captured its kernels are recorded, not run, and the host's state stays as
// it is. Code that would change that state, as a generator or an optimizer does, leaves an effect for each
// replay to apply. A number that differs between replays reaches its kernel through a variable in the
// device's memory. Code that can do neither calls refuse_in_capture.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tenon/tensor.h"

namespace tenon::detail {

class Capture {
 public:
  explicit Capture(Device device);

  Device device() const { return variables_.device(); }

  /// `check` throws if a replay would be wrong, and changes nothing.
  void add_check(std::function<void()> check) { checks_.push_back(std::move(check)); }
  void add_effect(std::function<void()> effect) { effects_.push_back(std::move(effect)); }
  /// An address on the device. `write` is an effect, which is given the host's copy of the bytes to fill.
  const void* add_variable(size_t size_bytes, std::function<void(void*)> write);
  /// The values of a contiguous CPU tensor, on the device in every replay.
  Tensor add_constant(const Tensor& values);

  /// Runs all the checks, then the effects in order, and uploads the variables.
  void prepare_replay();

 private:
  int64_t stage(int64_t size_bytes);

  std::vector<std::function<void()>> checks_;
  std::vector<std::function<void()>> effects_;
  Tensor variables_;
  std::vector<char> staged_;
};

/// Null unless this thread is capturing a step.
extern constinit thread_local Capture* active_capture;

inline void refuse_in_capture(const char* reason) {
  TENON_CHECK(active_capture == nullptr, "cannot be captured in a graph: {}", reason);
}

/// Uploads a contiguous table that follows from shapes and options alone. So, unlike other uploads, it can be
/// captured. Nothing may write to the result.
Tensor upload_constant(const Tensor& values, Device device);

/// Recorded kernels, with the memory that they work in.
class DeviceGraph {
 public:
  DeviceGraph() = default;
  DeviceGraph(const DeviceGraph&) = delete;
  DeviceGraph& operator=(const DeviceGraph&) = delete;
  virtual ~DeviceGraph() = default;

  virtual void launch() = 0;
};

/// A second base for a Backend that can capture.
class CapturingBackend {
 public:
  /// Records what `work` queues on the device, and runs none of it.
  virtual std::unique_ptr<DeviceGraph> capture(Device device, const std::function<void()>& work) = 0;

 protected:
  ~CapturingBackend() = default;
};

}  // namespace tenon::detail
