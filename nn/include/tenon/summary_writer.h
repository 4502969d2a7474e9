#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace tenon {

struct SummaryWriterOptions {
  /// TensorBoard drops what earlier writers in this folder logged from this step on. A run that resumes gives
  /// the first step that it will repeat.
  int64_t purge_step = -1;
};

/// Writes scalars for TensorBoard, to a new event file in a folder that it creates if need be.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::string& folder, const SummaryWriterOptions& options = {});

  /// Hands the value to the system at once, so a kill loses none. A `/` in the tag groups the charts.
  /// It throws if the disk is full, and the log goes on once there is room again.
  void add_scalar(const std::string& tag, double value, int64_t step);

 private:
  void write_event(int64_t step, const std::string& payload);

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  /// The end of a record that a failed write cut short.
  std::string unwritten_;
};

}  // namespace tenon
