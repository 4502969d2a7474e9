#pragma once

#include <tenon/checkpoint.h>

#include <chrono>
#include <stdexcept>

#include "run_flags.h"

/// Ends a run that was saved because of Ctrl-C or SIGTERM.
struct Interrupted : std::runtime_error {
  Interrupted(const std::string& message, int signal) : runtime_error(message), signal(signal) {}
  int signal;
};

/// Counts the steps of a run, and does what `--checkpoint FILE` asks for.
class Checkpointer {
 public:
  /// Restores the parts if the file exists. `settings` are the flags that a resumed run must repeat; it may
  /// have more steps.
  Checkpointer(const RunFlags& flags, int64_t steps, tenon::RunParts parts, tenon::Metadata settings);
  Checkpointer(const Checkpointer&) = delete;
  Checkpointer& operator=(const Checkpointer&) = delete;
  ~Checkpointer();

  int64_t steps_done() const { return steps_done_; }
  bool finished() const { return steps_done_ == steps_; }

  /// Call it last in a step. It saves if that is due, and throws Interrupted after a signal.
  void end_step();

 private:
  using Clock = std::chrono::steady_clock;

  std::string path_;
  int64_t steps_;
  int64_t steps_done_ = 0;
  tenon::RunParts parts_;
  tenon::Metadata settings_;
  Clock::time_point next_save_;
};

/// A short text that changes with the values, for a setting that stands for a run's data.
std::string fingerprint(const tenon::Tensor& values);
std::string fingerprint(std::string_view bytes);
