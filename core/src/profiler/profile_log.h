// What a Profiler records. profiler.cpp and chrome_trace.cpp present it.
#pragma once

#include <chrono>
#include <deque>
#include <unordered_map>
#include <utility>

#include "core/src/dispatch/interceptor.h"
#include "stream_timer.h"
#include "tenon/profiler.h"

namespace tenon::detail {

/// The log that this thread writes to, or null.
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

class ProfileLog final : public RefCounted, Interceptor {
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

  /// The kernels of one device that has a queue.
  struct Track {
    struct Kernel {
      uint32_t row;
      StreamTimer::Interval interval;
    };
    struct Queued {
      int64_t call;
      double host_seconds;
      /// Those of its call and the calls around that, innermost first, and no name twice.
      SmallVector<uint32_t, 6> rows;
    };

    Device device;
    std::unique_ptr<StreamTimer> timer;
    std::deque<Queued> queued = {};
    /// Those that have run, and whose calls are in the trace.
    std::vector<Kernel> kernels = {};
    /// The log's time at the timer's 0: the earliest that lets no kernel start before it was queued.
    double origin_seconds = 0;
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

  /// The innermost call runs its reference.
  void count_reference();
  /// It runs a kernel. If that is timed, this returns the timer, and end_kernel must follow.
  StreamTimer* begin_kernel(Device device);
  void end_kernel(StreamTimer& timer) noexcept;
  /// Waits for the queued kernels, and enters their times in the rows and the tracks.
  void await_kernels();

  /// One for each name and list of shapes, in the order of their first calls.
  const std::vector<Profiler::Row>& rows() const { return rows_; }
  /// In the order in which they began.
  const std::vector<Event>& events() const { return events_; }
  const std::deque<Track>& tracks() const { return tracks_; }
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
    bool ran_kernel = false;
    bool ran_reference = false;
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

  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override;
  uint32_t row_for(std::string name, std::string_view shapes);
  void end_innermost() noexcept;
  void read_timer(Track& track, bool wait);

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  int64_t max_events_;
  int64_t calls_ = 0;
  std::vector<Profiler::Row> rows_;
  std::unordered_map<std::string, uint32_t> row_numbers_;
  std::vector<Event> events_;
  std::vector<OpenCall> open_;  // outermost first
  std::deque<Track> tracks_;
  bool timing_kernel_ = false;
  ProfileLog* previous_;
};

/// Tells the thread's profiler, if any, that the innermost call runs a kernel for the rest of a scope.
class ProfileKernel {
 public:
  explicit ProfileKernel(Device device) {
    if (active_profile != nullptr) [[unlikely]] {
      log_ = active_profile;
      timer_ = log_->begin_kernel(device);
    }
  }
  ProfileKernel(const ProfileKernel&) = delete;
  ProfileKernel& operator=(const ProfileKernel&) = delete;
  ~ProfileKernel() {
    if (timer_ != nullptr) [[unlikely]] {
      log_->end_kernel(*timer_);
    }
  }

 private:
  ProfileLog* log_ = nullptr;  // the call's ProfileScope keeps it alive
  StreamTimer* timer_ = nullptr;
};

/// Tells it that the call runs its reference.
inline void profile_reference() {
  if (active_profile != nullptr) active_profile->count_reference();
}

/// As in `[2, 3] [3]`. Undefined tensors are left out.
std::string shapes_of(ArrayRef<const Tensor*> tensors);
std::string shapes_of(TensorList tensors);

}  // namespace tenon::detail
