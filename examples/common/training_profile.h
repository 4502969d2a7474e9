#pragma once

#include <tenon/profiler.h>

#include <optional>
#include <string>

/// What an example does for `--profile [FILE]`: it profiles from here until `report`.
class TrainingProfile {
 public:
  /// `flag` is absent without --profile, and empty without a file for the trace.
  explicit TrainingProfile(const std::optional<std::string>& flag);

  /// Prints the table on standard output, and writes the trace.
  void report();

 private:
  std::optional<tenon::Profiler> profiler_;
  std::string trace_path_;
};
