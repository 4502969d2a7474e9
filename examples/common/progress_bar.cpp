#include "progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int64_t kWidestBar = 30;

int64_t terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string minutes_and_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(int64_t epochs, int64_t epoch_size, std::string unit)
    : epochs_(epochs),
      epoch_size_(epoch_size),
      unit_(std::move(unit)),
      on_terminal_(isatty(STDOUT_FILENO) != 0) {}

ProgressBar::~ProgressBar() { show(""); }

void ProgressBar::advance(int64_t count, double loss) {
  done_ += count;
  loss_sum_ += loss * static_cast<double>(count);
  if (!on_terminal_ || Clock::now() - last_drawn_ < kRedrawInterval) return;
  last_drawn_ = Clock::now();
  draw_bar();
}

void ProgressBar::finish_epoch() {
  show(fmt::format("epoch {}/{}  {}  {:.1f} s\n", epoch_, epochs_, figures(), epoch_seconds()));
  ++epoch_;
  done_ = 0;
  loss_sum_ = 0;
  epoch_start_ = Clock::now();
}

double ProgressBar::epoch_seconds() const {
  return std::chrono::duration<double>(Clock::now() - epoch_start_).count();
}

std::string ProgressBar::figures() const {
  const auto done = static_cast<double>(done_);
  return fmt::format("loss {:.4f}  {:.0f} {}/s", loss_sum_ / done, done / epoch_seconds(), unit_);
}

void ProgressBar::draw_bar() const {
  const int64_t remaining = (epochs_ - epoch_ + 1) * epoch_size_ - done_;
  const double seconds_left = epoch_seconds() * static_cast<double>(remaining) / static_cast<double>(done_);
  const std::string before = fmt::format("epoch {}/{}  [", epoch_, epochs_);
  const std::string after = fmt::format("]  {}  {} left", figures(), minutes_and_seconds(seconds_left));
  // A line that wrapped could not be drawn over.
  const int64_t columns = terminal_columns() - 1;
  const int64_t width = std::clamp<int64_t>(columns - std::ssize(before) - std::ssize(after), 0, kWidestBar);
  const int64_t filled = width * done_ / epoch_size_;
  show((before + std::string(filled, '#') + std::string(width - filled, '.') + after).substr(0, columns));
}

void ProgressBar::show(const std::string& text) const {
  std::fputs(on_terminal_ ? "\r\x1b[K" : "", stdout);
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}
