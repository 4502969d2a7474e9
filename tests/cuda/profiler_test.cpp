// The profiler on CUDA, and launches from outside the library.

#include <tenon/cuda_kernel.h>

#include <map>
#include <nlohmann/json.hpp>

#include "checks.h"
#include "core/src/profiler/profile_log.h"
#include "ops/cuda_backend/runtime.h"

namespace tenon::test {
namespace {

using Rows = std::map<std::string, Profiler::Row>;

Rows rows_of(const Profiler& profiler) {
  Rows rows;
  for (const Profiler::Row& row : profiler.rows()) rows[row.name] = row;
  return rows;
}

// Three launches, of which one is in the backward pass.
void run_step(const Tensor& x, const Tensor& upstream) {
  const ProfileRange range("step");
  autograd::grad({x.exp()}, {x}, {upstream});
  upstream.neg();
}

}  // namespace

TEST_SUITE_BEGIN("cuda_profiler");

TEST_CASE("the profiler times kernels without waiting, and gives each GPU a track") {
  const Tensor upstream = ones({5}, kCUDA);
  const Tensor x = ones({5}, kCUDA).requires_grad_();
  const int64_t waits = cuda::counters.waits;
  const Profiler profiler;
  run_step(x, upstream);
  ones({5}).abs();
  CHECK(cuda::counters.waits == waits);

  const Rows rows = rows_of(profiler);
  CHECK(rows.at("exp").gpu_seconds > 0);
  CHECK(rows.at("abs").gpu_seconds == 0);
  CHECK(rows.at("exp (backward)").total_gpu_seconds == rows.at("exp_backward").gpu_seconds);
  CHECK(rows.at("step").gpu_seconds == 0);
  CHECK(rows.at("step").total_gpu_seconds > rows.at("exp").gpu_seconds + rows.at("neg").gpu_seconds);
  CHECK(profiler.table().find("GPU ms") != std::string::npos);

  const TempFolder folder;
  profiler.save_trace(folder / "trace.json");
  const nlohmann::json trace = nlohmann::json::parse(read_file(folder / "trace.json"));
  std::map<std::string, double> queued_at;
  std::vector<std::string> on_track;
  double free_at = 0;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("tid") == 1) {
      queued_at[event.at("name")] = event.at("ts");
    } else if (event.at("ph") == "M") {
      on_track.push_back(event.at("args").at("name"));
    } else {
      on_track.push_back(event.at("name"));
      CHECK(event.at("ts") >= queued_at.at(event.at("name")));
      CHECK(event.at("ts") >= free_at);
      free_at = event.at("ts").get<double>() + event.at("dur").get<double>() - 1e-3;
    }
  }
  CHECK(on_track == std::vector<std::string>{"cuda:0", "exp", "exp_backward", "neg"});
}

TEST_CASE("a long profile is read as it goes, and times kernels beyond the end of its trace") {
  const Tensor x = ones({5}, kCUDA);
  const Profiler profiler({.max_trace_events = 10});
  for (int call = 0; call < 1100; ++call) {
    x.neg();
    if (call == 100) cuda::synchronize();
  }
  x.exp();
  CHECK(detail::active_profile->tracks().front().queued.size() <= 1000);
  CHECK(rows_of(profiler).at("exp").gpu_seconds > 0);
  CHECK(detail::active_profile->tracks().front().kernels.size() == 10);
}

TEST_CASE("the profiler says whether an operator ran a kernel or its reference") {
  static const auto twice =
      Op<Tensor(const Tensor&)>({
                                    .name = "profiled::twice",
                                    .arguments = {"x"},
                                    .shape = [](const Tensor& x) { return TensorSpec::like(x); },
                                    .reference = [](const Tensor& x) { return x * 2; },
                                    .gradient = kThroughReference,
                                })
          .add_kernel(kCUDA, kFloat32, [](Tensor& out, const Tensor& x) { out.copy_(x + x); });
  const Tensor x = ones({3}, kCUDA);
  const Profiler profiler;
  twice(x);
  twice(x.to(kFloat64));
  twice(x.clone().requires_grad_());
  const Rows rows = rows_of(profiler);
  CHECK(rows.at("profiled::twice").kernel_calls == 1);
  CHECK(rows.at("profiled::twice").reference_calls == 2);
  CHECK(rows.at("mul").kernel_calls == 2);
  CHECK(rows.at("mul").reference_calls == 0);
  // What a kernel calls is part of its own time.
  CHECK(rows.at("profiled::twice").gpu_seconds > 0);
  CHECK(rows.at("add").gpu_seconds == 0);
}

TEST_CASE("enqueue chooses the GPU and its stream, and throws if the launch fails") {
  const int last = static_cast<int>(cuda::device_count()) - 1;
  const auto refused = [&](cudaStream_t stream) {
    CHECK(cuda::current_device() == last);
    CHECK(stream == cuda::stream());
    return cudaErrorInvalidConfiguration;
  };
  CHECK_ERROR(cuda::enqueue({kCUDA, last}, refused), "CUDA failed while launching a kernel");
  CHECK(cuda::current_device() == 0);
  CHECK_ERROR(cuda::enqueue(kCPU, refused), "needs a CUDA device, got cpu");
  CHECK_ERROR(cuda::enqueue({kCUDA, last + 1}, refused), "is not available");
}

TEST_SUITE_END();

}  // namespace tenon::test
