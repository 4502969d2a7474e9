#pragma once

#include <chrono>
#include <cstdint>
#include <string>

/// Reports training on standard output: a line at each report, and on a terminal a bar in between.
class ProgressBar {
 public:
  /// `unit` names what an epoch or a step has `size` of.
  static ProgressBar of_epochs(int64_t epochs, int64_t size, const std::string& unit) {
    return {"epoch", epochs, size, unit};
  }
  static ProgressBar of_steps(int64_t steps, int64_t size, const std::string& unit) {
    return {"step", steps, size, unit};
  }

  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Wipes a bar that an error interrupted, so that the message gets a clean line.
  ~ProgressBar();

  /// Counts what an earlier run did.
  void skip(int64_t count) { done_ += count; }
  /// Counts a batch and its mean loss.
  void advance(int64_t count, double loss);
  /// Prints the mean loss and the speed since the last report, if there was a batch.
  void report();

 private:
  using Clock = std::chrono::steady_clock;

  ProgressBar(const char* period, int64_t periods, int64_t period_size, std::string unit);

  double seconds_since_report() const;
  std::string position() const;
  std::string figures() const;
  void draw_bar() const;
  void show(const std::string& text) const;

  const char* period_;
  int64_t periods_;
  int64_t period_size_;
  std::string unit_;
  bool on_terminal_;
  int64_t done_ = 0;
  int64_t done_since_report_ = 0;
  double loss_sum_ = 0;
  Clock::time_point last_report_ = Clock::now();
  Clock::time_point last_drawn_;
};
