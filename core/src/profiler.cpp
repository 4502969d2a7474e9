#include "tenon/profiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "profile_scope.h"

namespace tenon {
namespace detail {
namespace {

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

constinit thread_local Profiler* active_profiler = nullptr;

void ProfileScope::start(std::string_view name, std::string_view suffix) {
  std::vector<Profiler::Row>& rows = profiler_->rows_;
  const std::string full_name = std::string(name).append(suffix);
  row_ = std::ranges::find(rows, full_name, &Profiler::Row::name) - rows.begin();
  if (row_ == rows.size()) rows.push_back({.name = full_name});
  parent_ = std::exchange(profiler_->innermost_, this);
  started_seconds_ = now_seconds();
}

void ProfileScope::finish() noexcept {
  const double seconds = now_seconds() - started_seconds_;
  Profiler::Row& row = profiler_->rows_[row_];
  ++row.calls;
  row.total_seconds += seconds;
  row.self_seconds += seconds;
  if (parent_) profiler_->rows_[parent_->row_].self_seconds -= seconds;
  profiler_->innermost_ = parent_;
}

}  // namespace detail

Profiler::Profiler() : previous_(std::exchange(detail::active_profiler, this)) {}

Profiler::~Profiler() {
  // Profilers need not end in the order in which they began.
  Profiler** link = &detail::active_profiler;
  while (*link != nullptr && *link != this) link = &(*link)->previous_;
  if (*link == this) *link = previous_;
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> sorted = rows_;
  std::ranges::sort(sorted, std::greater(), &Row::self_seconds);
  return sorted;
}

std::string Profiler::table() const {
  double all_seconds = 0;
  size_t width = 8;
  for (const Row& row : rows_) {
    all_seconds += row.self_seconds;
    width = std::max(width, row.name.size());
  }
  std::string text = fmt::format("{:<{}} {:>8} {:>10} {:>7} {:>10}\n", "operator", width, "calls", "self ms",
                                 "self %", "total ms");
  for (const Row& row : rows()) {
    text +=
        fmt::format("{:<{}} {:>8} {:>10.3f} {:>7.1f} {:>10.3f}\n", row.name, width, row.calls,
                    1e3 * row.self_seconds, 100 * row.self_seconds / all_seconds, 1e3 * row.total_seconds);
  }
  return text;
}

}  // namespace tenon
