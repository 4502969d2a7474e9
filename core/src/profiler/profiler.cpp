#include "tenon/profiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "profile_log.h"

namespace tenon {
namespace {

using Cells = std::vector<std::string>;

void add_to(Profiler::Row& sum, const Profiler::Row& row) {
  sum.calls += row.calls;
  sum.self_seconds += row.self_seconds;
  sum.total_seconds += row.total_seconds;
  sum.longest_seconds = std::max(sum.longest_seconds, row.longest_seconds);
  sum.flops += row.flops;
  sum.allocated_bytes += row.allocated_bytes;
  sum.tasks += row.tasks;
  sum.kernel_calls += row.kernel_calls;
  sum.reference_calls += row.reference_calls;
  sum.gpu_seconds += row.gpu_seconds;
  sum.total_gpu_seconds += row.total_gpu_seconds;
  if (row.fewest_tasks) sum.fewest_tasks = std::min(*row.fewest_tasks, sum.fewest_tasks.value_or(INT64_MAX));
}

std::string fixed(double value, int decimals) { return fmt::format("{:.{}f}", value, decimals); }

Cells gpu_cells_of(const Profiler::Row& row) {
  const auto milliseconds = [](double seconds) { return seconds > 0 ? fixed(1e3 * seconds, 3) : ""; };
  return {milliseconds(row.gpu_seconds), milliseconds(row.total_gpu_seconds),
          row.reference_calls > 0 ? std::to_string(row.reference_calls) : ""};
}

Cells cells_of(const Profiler::Row& row, double all_seconds) {
  const double working_seconds = row.total_gpu_seconds > 0 ? row.total_gpu_seconds : row.total_seconds;
  return {row.name,
          std::to_string(row.calls),
          fixed(1e3 * row.self_seconds, 3),
          fixed(all_seconds > 0 ? 100 * row.self_seconds / all_seconds : 0, 1),
          fixed(1e3 * row.total_seconds, 3),
          fixed(1e3 * row.longest_seconds, 3),
          row.flops > 0 ? fixed(1e-9 * row.flops / working_seconds, 1) : "",
          row.allocated_bytes > 0 ? fixed(static_cast<double>(row.allocated_bytes) / (1 << 20), 2) : "",
          row.tasks > 0 ? std::to_string(row.tasks) : "",
          row.fewest_tasks ? std::to_string(*row.fewest_tasks) : "",
          row.shapes};
}

// The first and last columns hold text, and the others numbers.
std::string aligned(const std::vector<Cells>& lines) {
  std::vector<size_t> widths(lines[0].size());
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const Cells& cells : lines) {
    text += fmt::format("{:<{}}", cells[0], widths[0]);
    for (size_t i = 1; i + 1 < cells.size(); ++i) text += fmt::format("  {:>{}}", cells[i], widths[i]);
    text.append("  ").append(cells.back());
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

}  // namespace

Profiler::Profiler(const ProfilerOptions& options) {
  TENON_CHECK(options.max_trace_events >= 0, "Profiler: max_trace_events must not be negative, got {}",
              options.max_trace_events);
  log_ = detail::Ref<detail::ProfileLog>::make(options.max_trace_events);
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() noexcept { log_->stop(); }

int64_t Profiler::dropped_trace_events() const { return log_->dropped_events(); }

std::vector<Profiler::Row> Profiler::rows(const ProfileRowOptions& options) const {
  log_->await_kernels();
  std::vector<Row> rows;
  std::map<std::string_view, size_t> positions;
  for (const Row& row : log_->rows()) {
    if (row.calls == 0) continue;
    if (options.by_shapes) {
      rows.push_back(row);
      continue;
    }
    const auto [entry, is_new] = positions.try_emplace(row.name, rows.size());
    if (is_new) rows.push_back({.name = row.name});
    add_to(rows[entry->second], row);
  }
  std::ranges::sort(rows, std::greater(),
                    [](const Row& row) { return std::pair(row.gpu_seconds, row.self_seconds); });
  return rows;
}

std::string Profiler::table(const ProfileRowOptions& options) const {
  const std::vector<Row> sorted = rows(options);
  double all_seconds = 0;
  for (const Row& row : sorted) all_seconds += row.self_seconds;
  std::vector<Cells> lines = {{"operator", "calls", "self ms", "self %", "total ms", "longest ms", "GFLOP/s",
                               "alloc MiB", "tasks", "fewest", options.by_shapes ? "shapes" : ""}};
  for (const Row& row : sorted) lines.push_back(cells_of(row, all_seconds));
  if (!log_->tracks().empty()) {
    for (size_t i = 0; i < lines.size(); ++i) {
      const Cells cells =
          i == 0 ? Cells{"GPU ms", "GPU total ms", "by reference"} : gpu_cells_of(sorted[i - 1]);
      lines[i].insert(lines[i].begin() + 2, cells.begin(), cells.end());
    }
  }
  return aligned(lines);
}

}  // namespace tenon
