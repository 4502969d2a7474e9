#include "progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int64_t kWidestBar = 30;

// mpirun gives each rank a terminal, even when its own output goes to a file.
bool is_on_terminal() { return isatty(STDOUT_FILENO) != 0 && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr; }

int64_t terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string minutes_and_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(const char* period, int64_t periods, int64_t period_size, std::string unit)
    : period_(period),
      periods_(periods),
      period_size_(period_size),
      unit_(std::move(unit)),
      on_terminal_(is_on_terminal()) {}

ProgressBar::~ProgressBar() { show(""); }

void ProgressBar::advance(int64_t count, double loss) {
  done_ += count;
  done_since_report_ += count;
  loss_sum_ += loss * static_cast<double>(count);
  if (!on_terminal_ || Clock::now() - last_drawn_ < kRedrawInterval) return;
  last_drawn_ = Clock::now();
  draw_bar();
}

void ProgressBar::report() {
  if (done_since_report_ == 0) return;
  show(fmt::format("{}  {}  {:.1f} s\n", position(), figures(), seconds_since_report()));
  done_since_report_ = 0;
  loss_sum_ = 0;
  last_report_ = Clock::now();
}

double ProgressBar::seconds_since_report() const {
  return std::chrono::duration<double>(Clock::now() - last_report_).count();
}

std::string ProgressBar::position() const {
  return fmt::format("{} {}/{}", period_, (done_ + period_size_ - 1) / period_size_, periods_);
}

std::string ProgressBar::figures() const {
  const auto done = static_cast<double>(done_since_report_);
  return fmt::format("loss {:.4f}  {:.0f} {}/s", loss_sum_ / done, done / seconds_since_report(), unit_);
}

void ProgressBar::draw_bar() const {
  const auto done = static_cast<double>(done_);
  const double total = static_cast<double>(periods_) * static_cast<double>(period_size_);
  const double seconds_left =
      seconds_since_report() * (total - done) / static_cast<double>(done_since_report_);
  const std::string before = position() + "  [";
  const std::string after = fmt::format("]  {}  {} left", figures(), minutes_and_seconds(seconds_left));
  // A line that wrapped could not be drawn over.
  const int64_t columns = terminal_columns() - 1;
  const int64_t width = std::clamp<int64_t>(columns - std::ssize(before) - std::ssize(after), 0, kWidestBar);
  const auto filled = static_cast<int64_t>(static_cast<double>(width) * done / total);
  show((before + std::string(filled, '#') + std::string(width - filled, '.') + after).substr(0, columns));
}

void ProgressBar::show(const std::string& text) const {
  std::fputs(on_terminal_ ? "\r\x1b[K" : "", stdout);
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}
