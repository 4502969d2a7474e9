#include "training_profile.h"

#include <fmt/core.h>

TrainingProfile::TrainingProfile(const std::optional<std::string>& flag) : trace_path_(flag.value_or("")) {
  if (flag) profiler_.emplace();
}

void TrainingProfile::report() {
  if (!profiler_) return;
  profiler_->stop();
  fmt::print("\n{}\n", profiler_->table());
  if (trace_path_.empty()) return;
  profiler_->save_trace(trace_path_);
  fmt::print("wrote a trace for Perfetto to {}\n", trace_path_);
  if (const int64_t dropped = profiler_->dropped_trace_events(); dropped > 0) {
    fmt::print("the trace was full before the last {} calls; the table counts them all\n", dropped);
  }
}
