// What a Profiler records. profiler.cpp and chrome_trace.cpp present it.
#pragma once

#include <chrono>
#include <unordered_map>
#include <utility>

#include "tenon/profiler.h"

namespace tenon::detail {

/// The log that this thread writes to, or null. Without one, an operator pays for this test alone.
extern constinit thread_local ProfileLog* active_profile;

/// Hides the thread's profiler for a scope.
class PauseProfile {
 public:
  PauseProfile() = default;
  PauseProfile(const PauseProfile&) = delete;
  PauseProfile& operator=(const PauseProfile&) = delete;
  ~PauseProfile() { active_profile = paused_; }

 private:
  ProfileLog* paused_ = std::exchange(active_profile, nullptr);
};

class ProfileLog final : public RefCounted {
 public:
  /// Shapes that depend on the data would add rows for ever. Past this many, new shapes share a row.
  static constexpr size_t kMaxRows = 10'000;

  /// One call in the trace.
  struct Event {
    uint32_t row;
    Activity activity;
    bool ended = false;
    double start_seconds = 0;
    double seconds = 0;
    double flops = 0;
    int64_t allocated_bytes = 0;
    int64_t tasks = 0;
  };

  /// Becomes the thread's active log.
  explicit ProfileLog(int64_t max_events);
  void stop() noexcept;

  /// Returns the call's number.
  int64_t begin(Activity activity, std::string name, std::string_view shapes);
  void set_flops(int64_t call, double flops);
  /// Ends the calls inside it too, if a range was left open.
  void end(int64_t call) noexcept;
  /// Runs a parallel loop on behalf of the innermost call.
  void run_loop(int64_t count, void (*task)(const void*, int64_t), const void* context);

  /// One for each name and list of shapes, in the order of their first calls.
  const std::vector<Profiler::Row>& rows() const { return rows_; }
  /// In the order in which they began.
  const std::vector<Event>& events() const { return events_; }
  int64_t dropped_events() const { return calls_ - std::ssize(events_); }
  /// Since the log was made.
  double now_seconds() const;

 private:
  struct OpenCall {
    int64_t number = 0;
    uint32_t row = 0;
    double start_seconds = 0;
    int64_t bytes_at_start = 0;
    std::optional<double> stated_flops = std::nullopt;
    // Of the calls inside it.
    double inner_seconds = 0;
    double inner_flops = 0;
    int64_t inner_bytes = 0;
    // Of its own loops.
    int64_t tasks = 0;
    double loop_seconds = 0;
    double slowest_loop_seconds = 0;
    int64_t slowest_loop_tasks = 1;
  };

  uint32_t row_for(std::string name, std::string_view shapes);
  void end_innermost() noexcept;

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  int64_t max_events_;
  int64_t calls_ = 0;
  std::vector<Profiler::Row> rows_;
  std::unordered_map<std::string, uint32_t> row_numbers_;
  std::vector<Event> events_;
  std::vector<OpenCall> open_;  // outermost first
  ProfileLog* previous_;
};

/// As in `[2, 3] [3]`. Undefined tensors are left out.
std::string shapes_of(ArrayRef<const Tensor*> tensors);
std::string shapes_of(TensorList tensors);

/// Waits for the work that is queued where the tensor lives, if it is defined.
void await_device_of(const Tensor& tensor);

}  // namespace tenon::detail
