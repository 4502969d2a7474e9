// Where the time goes; see docs/profiler.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/detail/profile_scope.h"

namespace tenon {

/// Bounds the memory that a long recording takes.
struct ProfilerOptions {
  /// The trace holds the first calls, up to this many. The rows count every call all the same.
  int64_t max_trace_events = 250'000;
};

/// How Profiler::rows and Profiler::table group the calls.
struct ProfileRowOptions {
  /// A row for each name and list of input shapes, instead of each name.
  bool by_shapes = false;
};

/// While it lives, records every operator, Function, backward step and ProfileRange that this thread runs.
/// It belongs to that thread. Of several on one thread, the newest records.
class Profiler {
 public:
  /// The totals over the calls of one name.
  struct Row {
    std::string name;
    std::string shapes = {};  ///< of the inputs, or of a backward step's gradients; only with `by_shapes`
    int64_t calls = 0;
    double self_seconds = 0;      ///< without the operators that it called
    double total_seconds = 0;     ///< with them
    double longest_seconds = 0;   ///< the most total time of one call
    double flops = 0;             ///< as the operator states them, or else those of the operators it called
    int64_t allocated_bytes = 0;  ///< of the tensors that it made itself
    int64_t tasks = 0;            ///< of the parallel loops that it ran itself
    /// Among the calls with over 1 ms of self time, the fewest tasks. A call counts those of its slowest
    /// loop, or 1 if it spent most of its time outside loops.
    std::optional<int64_t> fewest_tasks = std::nullopt;
    int64_t kernel_calls = 0;      ///< the calls that ran a kernel of its own, on any device
    int64_t reference_calls = 0;   ///< those that ran its reference instead
    double gpu_seconds = 0;        ///< what a GPU spent on its own kernels; the other times are the host's
    double total_gpu_seconds = 0;  ///< and on those of the operators that it called
  };

  /// Starts to record.
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Ends the recording early, and any range that is open.
  void stop() noexcept;

  /// The calls that have ended so far, the largest GPU time first, and then the largest self time. This and
  /// the next two wait for the kernels that those calls have queued.
  std::vector<Row> rows(const ProfileRowOptions& options = {}) const;
  /// The rows as aligned text.
  std::string table(const ProfileRowOptions& options = {}) const;

  /// Writes a timeline in Chrome's trace format, which Perfetto opens.
  void save_trace(const std::string& path) const;
  /// How many calls came after the trace was full.
  int64_t dropped_trace_events() const;

 private:
  detail::Ref<detail::ProfileLog> log_;
};

/// Gives a scope a row and a span of its own in the thread's Profiler. Without one it does nothing.
class ProfileRange {
 public:
  explicit ProfileRange(std::string_view name) : scope_(detail::Activity::Range, name) {}

 private:
  detail::ProfileScope scope_;
};

}  // namespace tenon
