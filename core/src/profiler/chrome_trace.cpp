// A profile in the Trace Event Format of Chrome and Perfetto: one complete event for each call, and on
// a GPU's track for each kernel.

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/src/io/file.h"
#include "profile_log.h"

namespace tenon {
namespace {

using detail::ProfileLog;
using Json = nlohmann::json;

// In the order of Activity.
constexpr const char* kCategories[] = {"operator", "backward", "range"};

// Whole nanoseconds, so that no rounding by the reader lets a call stick out of the one around it.
double nanoseconds(double seconds) { return std::round(1e9 * seconds); }

constexpr int kHostTrack = 1;

Json event_at(const std::string& name, const char* phase, double seconds) {
  Json event;
  event["name"] = name;
  event["ph"] = phase;
  event["ts"] = nanoseconds(seconds) / 1e3;
  event["pid"] = 1;
  event["tid"] = kHostTrack;
  return event;
}

Json span_of(const Profiler::Row& row, const char* category, double start_seconds, double end_seconds) {
  Json event = event_at(row.name, "X", start_seconds);
  event["dur"] = (nanoseconds(end_seconds) - nanoseconds(start_seconds)) / 1e3;
  event["cat"] = category;
  if (!row.shapes.empty()) event["args"]["shapes"] = row.shapes;
  return event;
}

Json complete_event(const ProfileLog::Event& call, const Profiler::Row& row, double now_seconds) {
  const double end_seconds = call.ended ? call.start_seconds + call.seconds : now_seconds;
  Json event = span_of(row, kCategories[static_cast<int>(call.activity)], call.start_seconds, end_seconds);
  if (call.flops > 0) event["args"]["flops"] = call.flops;
  if (call.allocated_bytes > 0) event["args"]["allocated_bytes"] = call.allocated_bytes;
  if (call.tasks > 0) event["args"]["tasks"] = call.tasks;
  return event;
}

}  // namespace

// Event by event, since a tree of them all would take many times the memory of the log.
void Profiler::save_trace(const std::string& path) const try {
  log_->await_kernels();
  detail::AtomicOutputFile file(path);
  const auto write_event = [&](std::string_view before, const Json& event) {
    file.write(before);
    // A range's name need not be valid UTF-8.
    file.write(event.dump(-1, ' ', false, Json::error_handler_t::replace));
  };

  Json process = event_at("process_name", "M", 0);
  process["args"]["name"] = "Tenon";
  write_event("{\"traceEvents\":[\n", process);
  const double now_seconds = log_->now_seconds();
  for (const ProfileLog::Event& call : log_->events()) {
    write_event(",\n", complete_event(call, log_->rows()[call.row], now_seconds));
  }
  int track_number = kHostTrack;
  for (const ProfileLog::Track& track : log_->tracks()) {
    Json title = event_at("thread_name", "M", 0);
    title["tid"] = ++track_number;
    title["args"]["name"] = track.device.str();
    write_event(",\n", title);
    for (const auto& [row, interval] : track.kernels) {
      Json event = span_of(log_->rows()[row], "kernel", track.origin_seconds + interval.start_seconds,
                           track.origin_seconds + (interval.start_seconds + interval.seconds));
      event["tid"] = track_number;
      write_event(",\n", event);
    }
  }
  if (dropped_trace_events() > 0) {
    Json notice =
        event_at("the trace is full", "I", log_->events().empty() ? 0 : log_->events().back().start_seconds);
    notice["s"] = "g";
    notice["args"]["dropped_events"] = dropped_trace_events();
    write_event(",\n", notice);
  }
  file.write("\n]}\n");
  file.commit();
} catch (...) {
  detail::rethrow_in(detail::message("saving the trace to '{}'", {path}));
}

}  // namespace tenon
