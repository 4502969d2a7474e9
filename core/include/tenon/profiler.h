// A profiler that shows which operators take the time; see docs/profiler.md.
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
  /// The trace keeps only this many calls, the earliest ones. The rows still count every call.
  int64_t max_trace_events = 250'000;
};

/// How Profiler::rows and Profiler::table group the calls.
struct ProfileRowOptions {
  /// Gives one row for each combination of name and input shapes, instead of one row for each name.
  bool by_shapes = false;
};

/// Records every operator, Function, backward step and ProfileRange that the constructing thread runs
/// while the profiler exists. The profiler belongs to that thread. If a thread has several profilers, only
/// the newest one records.
class Profiler {
 public:
  /// The totals over all calls with one name.
  struct Row {
    std::string name;
    std::string shapes = {};  ///< input shapes, or a backward step's gradient shapes; needs `by_shapes`
    int64_t calls = 0;
    double self_seconds = 0;      ///< time excluding nested operator calls
    double total_seconds = 0;     ///< time including nested operator calls
    double longest_seconds = 0;   ///< the total time of the slowest call
    double flops = 0;             ///< as the operator declares, or else the sum over its nested calls
    int64_t allocated_bytes = 0;  ///< memory allocated for tensors, excluding nested calls
    int64_t tasks = 0;            ///< tasks in parallel loops, excluding nested calls
    /// The smallest task count among the calls with over 1 ms of self time, which reveals poor
    /// parallelism. A call's task count is that of its slowest parallel loop, or 1 if it spent most of its
    /// time outside parallel loops.
    std::optional<int64_t> fewest_tasks = std::nullopt;
    int64_t kernel_calls = 0;      ///< calls that ran the operator's own kernel, on any device
    int64_t reference_calls = 0;   ///< calls that ran its reference implementation instead
    double gpu_seconds = 0;        ///< GPU time of the operator's own kernels; the times above are host times
    double total_gpu_seconds = 0;  ///< GPU time including nested operator calls
  };

  /// Starts recording.
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Ends the recording early, and closes any open range.
  void stop() noexcept;

  /// Returns the totals of the calls that have ended so far, sorted by GPU time and then by self time,
  /// largest first. `rows`, `table` and `save_trace` wait for the kernels that those calls have queued.
  std::vector<Row> rows(const ProfileRowOptions& options = {}) const;
  /// Returns the rows as an aligned text table.
  std::string table(const ProfileRowOptions& options = {}) const;

  /// Writes a timeline in Chrome's trace format, which Perfetto opens.
  void save_trace(const std::string& path) const;
  /// Returns how many calls were left out of the trace because it was full.
  int64_t dropped_trace_events() const;

 private:
  detail::Ref<detail::ProfileLog> log_;
};

/// Records a scope under `name`, as a row and a trace span in the thread's Profiler. It does nothing if the
/// thread has no profiler.
class ProfileRange {
 public:
  explicit ProfileRange(std::string_view name) : scope_(detail::Activity::Range, name) {}

 private:
  detail::ProfileScope scope_;
};

}  // namespace tenon
