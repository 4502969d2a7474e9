// Showing how far a training run has come; see docs/examples.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

namespace tenon {

/// Prints a line with the mean loss and the speed at each report(). If the output is a terminal, it also
/// draws a bar between reports, so a log file gets only whole lines. Use it from one thread at a time.
class ProgressBar {
 public:
  /// For a run of `epochs` epochs with `size` items each. `unit` names the items, as in "images".
  static ProgressBar of_epochs(int64_t epochs, int64_t size, const std::string& unit,
                               std::FILE* output = stdout) {
    return {"epoch", epochs, size, unit, output};
  }
  /// For a run of `steps` steps with `size` items each.
  static ProgressBar of_steps(int64_t steps, int64_t size, const std::string& unit,
                              std::FILE* output = stdout) {
    return {"step", steps, size, unit, output};
  }

  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases a bar that is still showing, so that an error message starts on a clean line.
  ~ProgressBar();

  /// Counts the items that were done before a run was resumed. They affect neither the loss nor the speed.
  void skip(int64_t count);
  /// Counts a batch of `count` items whose mean loss is `loss`.
  void advance(int64_t count, double loss);
  /// Prints the mean loss and the speed since the last report. It prints nothing if there was no batch.
  void report();

 private:
  using Clock = std::chrono::steady_clock;

  ProgressBar(const char* period, int64_t periods, int64_t period_size, std::string unit, std::FILE* output);

  double seconds_since_report() const;
  std::string position() const;
  std::string loss_and_speed() const;
  std::string bar_line() const;
  void replace_bar(const std::string& text);

  const char* period_;
  int64_t periods_;
  int64_t period_size_;
  std::string unit_;
  std::FILE* output_;
  bool on_terminal_ = false;
  bool bar_is_showing_ = false;
  int64_t done_ = 0;
  int64_t done_since_report_ = 0;
  double loss_sum_ = 0;
  Clock::time_point last_report_ = Clock::now();
  Clock::time_point next_draw_ = last_report_;
};

}  // namespace tenon
