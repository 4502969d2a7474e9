#include "profile_log.h"

#include <algorithm>
#include <ranges>

#include "core/src/tensor/raw_tensor.h"
#include "tenon/parallel.h"

namespace tenon::detail {
namespace {

constexpr double kLongCallSeconds = 1e-3;
// A timer is read after this many kernels, so that a long profile reuses its marks.
constexpr size_t kKernelsPerReading = 1024;

// An optimizer's step has hundreds of inputs, so a long list is cut short.
void append_shape(std::string& text, const Tensor& tensor) {
  constexpr size_t kLongList = 120;
  if (!tensor.defined() || text.ends_with("...")) return;
  text.append(text.empty() ? "" : " ")
      .append(text.size() > kLongList ? "..." : tenon::to_string(tensor.sizes()));
}

}  // namespace

constinit thread_local ProfileLog* active_profile = nullptr;

ProfileLog::ProfileLog(int64_t max_events)
    : max_events_(max_events), previous_(std::exchange(active_profile, this)) {}

void ProfileLog::stop() noexcept {
  while (!open_.empty()) end_innermost();
  // Profilers need not end in the order in which they began.
  ProfileLog** link = &active_profile;
  while (*link != nullptr && *link != this) link = &(*link)->previous_;
  if (*link == this) *link = previous_;
  leave();
}

bool ProfileLog::intercept(const Operator& op, const Call& call, Outputs* outputs) {
  if (active_profile != this) return next(op, call, outputs);
  ProfileScope scope;
  scope.begin(Activity::Operator, op.record().label, outputs != nullptr ? "" : "_",
              shapes_of(call.tensors()));
  if (!next(op, call, outputs)) return false;
  if (op.record().flops) scope.set_flops(call.apply_flop_count(op.record().flops));
  return true;
}

double ProfileLog::now_seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count();
}

uint32_t ProfileLog::row_for(std::string name, std::string_view shapes) {
  const auto key = [&] { return std::string(name).append(1, '\0').append(shapes); };
  if (const auto found = row_numbers_.find(key()); found != row_numbers_.end()) return found->second;
  if (rows_.size() >= kMaxRows && !shapes.empty()) shapes = "(other shapes)";
  const auto [entry, is_new] = row_numbers_.try_emplace(key(), rows_.size());
  if (is_new) rows_.push_back({.name = std::move(name), .shapes = std::string(shapes)});
  return entry->second;
}

int64_t ProfileLog::begin(Activity activity, std::string name, std::string_view shapes) {
  const uint32_t row = row_for(std::move(name), shapes);
  // A call takes its place in the trace now, so that one that fills up keeps the ranges around its calls.
  if (calls_ < max_events_) events_.push_back({.row = row, .activity = activity});
  open_.push_back({.number = calls_, .row = row, .bytes_at_start = bytes_allocated_by_thread()});
  open_.back().start_seconds = now_seconds();
  if (calls_ < max_events_) events_.back().start_seconds = open_.back().start_seconds;
  return calls_++;
}

void ProfileLog::set_flops(int64_t call, double flops) {
  const auto found = std::ranges::find(open_, call, &OpenCall::number);
  if (found != open_.end()) found->stated_flops = flops;
}

void ProfileLog::end(int64_t call) noexcept {
  while (std::ranges::find(open_, call, &OpenCall::number) != open_.end()) end_innermost();
}

void ProfileLog::end_innermost() noexcept {
  const OpenCall call = open_.back();
  const double seconds = now_seconds() - call.start_seconds;
  open_.pop_back();
  const double self_seconds = seconds - call.inner_seconds;
  const double flops = call.stated_flops.value_or(call.inner_flops);
  const int64_t bytes = bytes_allocated_by_thread() - call.bytes_at_start;
  if (!open_.empty()) {
    open_.back().inner_seconds += seconds;
    open_.back().inner_flops += flops;
    open_.back().inner_bytes += bytes;
  }

  Profiler::Row& row = rows_[call.row];
  ++row.calls;
  row.self_seconds += self_seconds;
  row.longest_seconds = std::max(row.longest_seconds, seconds);
  row.allocated_bytes += bytes - call.inner_bytes;
  row.tasks += call.tasks;
  row.kernel_calls += call.ran_kernel;
  row.reference_calls += call.ran_reference;
  // A call inside another of its name is already part of that one's total.
  if (std::ranges::none_of(open_, [&](const OpenCall& outer) { return rows_[outer.row].name == row.name; })) {
    row.total_seconds += seconds;
    row.flops += flops;
  }
  if (self_seconds > kLongCallSeconds) {
    const int64_t tasks = 2 * call.loop_seconds > self_seconds ? call.slowest_loop_tasks : 1;
    row.fewest_tasks = std::min(tasks, row.fewest_tasks.value_or(tasks));
  }

  if (call.number >= max_events_) return;
  Event& event = events_[call.number];
  event.ended = true;
  event.seconds = seconds;
  event.flops = flops;
  event.allocated_bytes = bytes - call.inner_bytes;
  event.tasks = call.tasks;
}

void ProfileLog::run_loop(int64_t count, void (*task)(const void*, int64_t), const void* context) {
  const double start_seconds = now_seconds();
  {
    // What happens inside a task must not count, since the caller runs only some of them.
    const PauseProfile paused;
    run_tasks(count, task, context);
  }
  if (open_.empty()) return;
  const double seconds = now_seconds() - start_seconds;
  OpenCall& call = open_.back();
  call.tasks += count;
  call.loop_seconds += seconds;
  if (seconds > call.slowest_loop_seconds) {
    call.slowest_loop_seconds = seconds;
    call.slowest_loop_tasks = count;
  }
}

void ProfileLog::count_reference() {
  if (!open_.empty()) open_.back().ran_reference = true;
}

StreamTimer* ProfileLog::begin_kernel(Device device) {
  if (open_.empty()) return nullptr;
  open_.back().ran_kernel = true;
  const auto make_timer = backend_of(device.type()).service<MakeStreamTimer>();
  // An operator that a kernel calls is part of that kernel's time.
  if (make_timer == nullptr || timing_kernel_) return nullptr;
  const auto found = std::ranges::find(tracks_, device, &Track::device);
  Track& track = found != tracks_.end() ? *found : tracks_.emplace_back(Track{device, make_timer(device)});
  if ((track.queued.size() + 1) % kKernelsPerReading == 0) read_timer(track, /*wait=*/false);

  Track::Queued kernel{.call = open_.back().number, .host_seconds = now_seconds(), .rows = {}};
  for (const OpenCall& call : std::views::reverse(open_)) {
    const auto is_namesake = [&](uint32_t row) { return rows_[row].name == rows_[call.row].name; };
    if (std::ranges::none_of(kernel.rows, is_namesake)) kernel.rows.push_back(call.row);
  }
  if (!track.timer->start()) return nullptr;
  track.queued.push_back(std::move(kernel));
  timing_kernel_ = true;
  return track.timer.get();
}

void ProfileLog::end_kernel(StreamTimer& timer) noexcept {
  timer.stop();
  timing_kernel_ = false;
}

void ProfileLog::read_timer(Track& track, bool wait) {
  while (const std::optional<StreamTimer::Interval> interval = track.timer->read(wait)) {
    const Track::Queued& kernel = track.queued.front();
    rows_[kernel.rows[0]].gpu_seconds += interval->seconds;
    for (const uint32_t row : kernel.rows) rows_[row].total_gpu_seconds += interval->seconds;
    track.origin_seconds = std::max(track.origin_seconds, kernel.host_seconds - interval->start_seconds);
    if (kernel.call < max_events_) track.kernels.push_back({kernel.rows[0], *interval});
    track.queued.pop_front();
  }
}

void ProfileLog::await_kernels() {
  for (Track& track : tracks_) read_timer(track, /*wait=*/true);
}

ProfileScope::ProfileScope(Activity activity, std::string_view name, TensorList inputs) {
  if (active_profile != nullptr) begin(activity, name, "", shapes_of(inputs));
}

void ProfileScope::begin(Activity activity, std::string_view name, std::string_view suffix,
                         std::string_view shapes) {
  call_ = active_profile->begin(activity, std::string(name).append(suffix), shapes);
  log_ = active_profile;
  log_->retain();
}

void ProfileScope::set_flops(double flops) const { log_->set_flops(call_, flops); }

void ProfileScope::end() noexcept {
  log_->end(call_);
  log_->release();
}

std::string shapes_of(ArrayRef<const Tensor*> tensors) {
  std::string text;
  for (const Tensor* tensor : tensors) append_shape(text, *tensor);
  return text;
}

std::string shapes_of(TensorList tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) append_shape(text, tensor);
  return text;
}

}  // namespace tenon::detail
