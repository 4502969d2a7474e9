#include "tenon/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <utility>

#include "tenon/error.h"

namespace tenon {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int64_t kWidestBar = 30;
constexpr const char* kEraseLine = "\r\x1b[K";

// mpirun gives each rank a terminal, even when its own output goes to a file.
bool is_terminal(std::FILE* output) {
  return isatty(fileno(output)) != 0 && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr;
}

int64_t terminal_columns(std::FILE* output) {
  winsize size{};
  return ioctl(fileno(output), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string minutes_and_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(const char* period, int64_t periods, int64_t period_size, std::string unit,
                         std::FILE* output)
    : period_(period), periods_(periods), period_size_(period_size), unit_(std::move(unit)), output_(output) {
  TENON_CHECK(periods > 0 && period_size > 0,
              "ProgressBar: the number of {}s and their size must be positive, got {} and {}", period,
              periods, period_size);
  TENON_CHECK(output != nullptr, "ProgressBar: the output is a null pointer");
  on_terminal_ = is_terminal(output);
}

ProgressBar::~ProgressBar() {
  if (bar_is_showing_) replace_bar("");
}

void ProgressBar::skip(int64_t count) {
  TENON_CHECK(count >= 0, "ProgressBar: a count must not be negative, got {}", count);
  TENON_CHECK(count <= std::numeric_limits<int64_t>::max() - done_,
              "ProgressBar: a count of {} after {} items overflows int64", count, done_);
  done_ += count;
}

void ProgressBar::advance(int64_t count, double loss) {
  skip(count);
  // The mean loss of an empty batch is NaN, which must not reach the sum.
  if (count == 0) return;
  done_since_report_ += count;
  loss_sum_ += loss * static_cast<double>(count);
  if (!on_terminal_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + kRedrawInterval;
  replace_bar(bar_line());
  bar_is_showing_ = true;
}

void ProgressBar::report() {
  if (done_since_report_ == 0) return;
  replace_bar(fmt::format("{}  {}  {:.1f} s\n", position(), loss_and_speed(), seconds_since_report()));
  done_since_report_ = 0;
  loss_sum_ = 0;
  last_report_ = Clock::now();
}

double ProgressBar::seconds_since_report() const {
  return std::chrono::duration<double>(Clock::now() - last_report_).count();
}

std::string ProgressBar::position() const {
  return fmt::format("{} {}/{}", period_, (done_ - 1) / period_size_ + 1, periods_);
}

std::string ProgressBar::loss_and_speed() const {
  const auto done = static_cast<double>(done_since_report_);
  return fmt::format("loss {:.4f}  {:.0f} {}/s", loss_sum_ / done, done / seconds_since_report(), unit_);
}

std::string ProgressBar::bar_line() const {
  const double total = static_cast<double>(periods_) * static_cast<double>(period_size_);
  // A run may go on for longer than it announced.
  const double done = std::min(static_cast<double>(done_), total);
  const double seconds_left =
      seconds_since_report() * (total - done) / static_cast<double>(done_since_report_);
  const std::string before = position() + "  [";
  const std::string after =
      fmt::format("]  {}  {} left", loss_and_speed(), minutes_and_seconds(seconds_left));
  // The line must not wrap, because only the terminal's last row can be erased.
  const int64_t columns = terminal_columns(output_) - 1;
  const int64_t width = std::clamp<int64_t>(columns - std::ssize(before) - std::ssize(after), 0, kWidestBar);
  const auto filled = static_cast<int64_t>(static_cast<double>(width) * done / total);
  return (before + std::string(filled, '#') + std::string(width - filled, '.') + after).substr(0, columns);
}

void ProgressBar::replace_bar(const std::string& text) {
  if (std::exchange(bar_is_showing_, false)) std::fputs(kEraseLine, output_);
  std::fputs(text.c_str(), output_);
  std::fflush(output_);
}

}  // namespace tenon
