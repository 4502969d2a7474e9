#include "nccl_watch.h"

#include <array>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "core/src/device/capture.h"
#include "core/src/device/collectives.h"
#include "nccl_api.h"
#include "runtime.h"

namespace tenon::cuda {
namespace {

constexpr const char* kDoing = "running earlier work";

// CUDA queues about a thousand. The rest is room for the libraries' launches, which are not counted.
constexpr int64_t kMostLaunchesBehind = 256;

struct Queued {
  Queued(std::string call, int64_t position) : call(std::move(call)), position(position), end(stream()) {}

  std::string call;
  int64_t position;
  Mark end;
};

struct Watch {
  // It counts what has been queued.
  int64_t position() const { return counters.launches + collectives; }

  std::mutex mutex;
  std::vector<void*> comms;
  std::deque<Queued> queued;
  int64_t collectives = 0;
  std::string failure;
};

// So a program without NCCL pays one load for each launch.
constinit std::atomic<bool> any_watched = false;

// Never destroyed, since a global tensor may outlive anything else.
Watch& current_watch() {
  static auto* const watches = new std::array<Watch, kMaxDevices>;
  return watches->at(current_device());
}

void throw_any_failure(const Watch& watch) {
  TENON_CHECK(watch.failure.empty(), "{}; the results that cuda:{} has computed since then are incomplete",
              watch.failure, current_device());
}

// The other communicators' collectives wait behind this one, so they go too.
void abort_all(Watch& watch, const std::string& cause) {
  while (watch.queued.size() > 1 && watch.queued.front().end.is_reached()) watch.queued.pop_front();
  watch.failure = detail::message("NCCL gave up in {}, because {}", {watch.queued.front().call, cause});
  for (void* comm : std::exchange(watch.comms, {})) TENON_NCCL_FUNCTION(CommAbort)(comm);
  watch.queued.clear();
  throw_any_failure(watch);
}

void abort_on_error(Watch& watch) {
  for (void* comm : watch.comms) {
    int error = nccl::kSuccess;
    const int status = TENON_NCCL_FUNCTION(CommGetAsyncError)(comm, &error);
    if (status != nccl::kSuccess) error = status;
    if (error == nccl::kSuccess || error == nccl::kInProgress) continue;
    return abort_all(watch,
                     detail::message("of an error ({})", {TENON_NCCL_FUNCTION(GetErrorString)(error)}));
  }
}

void await_all_but(Watch& watch, int64_t launches_behind) {
  for (; !watch.queued.empty() && watch.position() - watch.queued.front().position >= launches_behind;
       watch.queued.pop_front()) {
    for (detail::WaitClock clock;; std::this_thread::yield()) {
      const bool is_over =
          is_done(cudaStreamQuery(stream()), kDoing) || watch.queued.front().end.is_reached();
      abort_on_error(watch);
      if (is_over) break;
      if (clock.is_past_deadline())
        abort_all(watch,
                  detail::message("the timeout of {} s passed", {detail::collective_timeout_seconds.load()}));
    }
  }
}

}  // namespace

Mark::Mark(cudaStream_t stream) {
  check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
  check(cudaEventRecordWithFlags(event_, stream, cudaEventRecordDefault), "recording an event");
}

Mark::~Mark() { cudaEventDestroy(event_); }

void Mark::hold_back(cudaStream_t stream) const {
  check(cudaStreamWaitEvent(stream, event_, 0), "ordering streams");
}

bool Mark::is_reached() const { return is_done(cudaEventQuery(event_), kDoing); }

void watch_communicator(void* comm) {
  Watch& watch = current_watch();
  const std::lock_guard lock(watch.mutex);
  watch.comms.push_back(comm);
  any_watched = true;
}

void watch_collective(const std::string& call) {
  Watch& watch = current_watch();
  const std::lock_guard lock(watch.mutex);
  ++watch.collectives;
  watch.queued.emplace_back(call, watch.position());
  await_all_but(watch, kMostLaunchesBehind);
}

void check_not_aborted() {
  Watch& watch = current_watch();
  const std::lock_guard lock(watch.mutex);
  throw_any_failure(watch);
}

void await_collectives() {
  if (!any_watched) return;
  Watch& watch = current_watch();
  const std::lock_guard lock(watch.mutex);
  throw_any_failure(watch);
  await_all_but(watch, 0);
}

void await_old_collectives() {
  // A capture queues nothing, and asking about the stream would spoil it.
  if (!any_watched || detail::active_capture != nullptr) return;
  Watch& watch = current_watch();
  const std::lock_guard lock(watch.mutex);
  await_all_but(watch, kMostLaunchesBehind);
}

}  // namespace tenon::cuda
