#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace tenon {

struct SummaryWriterOptions {
  /// TensorBoard discards what earlier writers in this folder logged from this step on. When resuming a run,
  /// pass the first step that the run will repeat.
  int64_t purge_step = -1;
};

/// Writes scalars for TensorBoard to a new event file in `folder`. The folder is
/// created if it does not exist.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::string& folder, const SummaryWriterOptions& options = {});

  /// Logs one value, and flushes it to the operating system at once, so no value is lost if the
  /// process is killed. A `/` in the tag groups the charts. Throws if the disk is full; logging
  /// continues once there is space again.
  void add_scalar(const std::string& tag, double value, int64_t step);

 private:
  void write_event(int64_t step, const std::string& payload);

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  /// The unwritten remainder of a record whose write failed partway.
  std::string unwritten_;
};

}  // namespace tenon
