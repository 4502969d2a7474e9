#pragma once

#include <chrono>
#include <cstdint>
#include <string>

/// Reports training on standard output: a line an epoch, and on a terminal a bar in between.
class ProgressBar {
 public:
  /// `unit` names what an epoch has `epoch_size` of.
  ProgressBar(int64_t epochs, int64_t epoch_size, std::string unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Wipes a bar that an error interrupted, so that the message gets a clean line.
  ~ProgressBar();

  /// Counts a batch and its mean loss.
  void advance(int64_t count, double loss);
  void finish_epoch();

 private:
  using Clock = std::chrono::steady_clock;

  double epoch_seconds() const;
  std::string figures() const;
  void draw_bar() const;
  void show(const std::string& text) const;

  int64_t epochs_;
  int64_t epoch_size_;
  std::string unit_;
  bool on_terminal_;
  int64_t epoch_ = 1;
  int64_t done_ = 0;
  double loss_sum_ = 0;
  Clock::time_point epoch_start_ = Clock::now();
  Clock::time_point last_drawn_;
};
