// Times kernels for the profiler, with an event before and after each.

#include <deque>
#include <utility>
#include <vector>

#include "core/src/profiler/stream_timer.h"
#include "runtime.h"

namespace tenon::cuda {
namespace {

constexpr const char* kDoing = "timing a kernel";

// An event in a graph has no time, and asking about any event would spoil the capture.
bool stream_is_capturing() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream(), &status), kDoing);
  return status != cudaStreamCaptureStatusNone;
}

class EventTimer final : public detail::StreamTimer {
 public:
  explicit EventTimer(Device device) : index_(device.index()) {}

  ~EventTimer() override {
    for (cudaEvent_t event : marks_) cudaEventDestroy(event);
    for (cudaEvent_t event : spare_) cudaEventDestroy(event);
    if (last_read_) cudaEventDestroy(last_read_);
  }

  bool start() override {
    const DeviceGuard guard(index_);
    if (stream_is_capturing()) return false;
    while (spare_.size() < 2) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDefault), kDoing);
      spare_.push_back(event);
    }
    stream_ = stream();
    mark();
    return true;
  }

  void stop() noexcept override { mark(); }

  std::optional<Interval> read(bool wait) override {
    if (marks_.size() < 2) return std::nullopt;
    const DeviceGuard guard(index_);
    if (stream_is_capturing()) {
      TENON_CHECK(!wait, "a profile cannot be read while a CUDA graph is being captured");
      return std::nullopt;
    }
    if (!wait && !is_done(cudaEventQuery(marks_[1]), kDoing)) return std::nullopt;
    check(cudaEventSynchronize(marks_[1]), kDoing);
    const double gap = last_read_ ? seconds_between(last_read_, marks_[0]) : 0;
    const Interval interval = {last_read_seconds_ + gap, seconds_between(marks_[0], marks_[1])};
    last_read_seconds_ = interval.start_seconds + interval.seconds;
    if (last_read_) spare_.push_back(last_read_);
    spare_.push_back(marks_[0]);
    last_read_ = marks_[1];
    marks_.erase(marks_.begin(), marks_.begin() + 2);
    return interval;
  }

 private:
  // A failure shows at the next launch, or when the mark is read.
  void mark() {
    marks_.push_back(spare_.back());
    spare_.pop_back();
    cudaEventRecordWithFlags(marks_.back(), stream_, cudaEventRecordDefault);
  }

  // CUDA answers in a float, so only neighbours are compared: after a minute it would be 4 microseconds off.
  static double seconds_between(cudaEvent_t first, cudaEvent_t second) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, first, second), kDoing);
    return 1e-3 * milliseconds;
  }

  int index_;
  cudaStream_t stream_ = nullptr;
  std::deque<cudaEvent_t> marks_;  // the start and stop of each interval that has not been read
  std::vector<cudaEvent_t> spare_;
  cudaEvent_t last_read_ = nullptr;
  double last_read_seconds_ = 0;
};

}  // namespace

void add_event_timer() {
  detail::backend_of(kCUDA).offer<detail::MakeStreamTimer>(
      [](Device device) -> std::unique_ptr<detail::StreamTimer> {
        return std::make_unique<EventTimer>(device);
      });
}

}  // namespace tenon::cuda
