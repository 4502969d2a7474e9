// Times Tenon's side of the benchmark, and prints a line of JSON for each workload. compare.py drives it.

#include <fmt/format.h>
#include <sys/resource.h>
#include <tenon/cudnn.h>
#include <tenon/device.h>
#include <tenon/distributed/group.h>
#include <tenon/factories.h>
#include <tenon/generator.h>
#include <tenon/memory.h>
#include <tenon/parallel.h>
#include <tenon/profiler.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>

#include "gpu_workloads.h"

namespace {

int64_t peak_mebibytes(const std::string& device) {
  if (device != "cpu") return tenon::memory_stats(device).peak_bytes >> 20;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

void print_figures(const std::string& name, double ms, double floor_ms, int64_t peak_mib) {
  if (tenon::distributed::Group::world().rank() > 0) return;
  fmt::print("{{\"workload\": \"{}\", \"ms\": {:.5f}, \"floor_ms\": {:.4f}, \"peak_mib\": {}}}\n", name, ms,
             floor_ms, peak_mib);
}

void print_limits(int threads) {
  constexpr double kBeyondCaches = 1;  // in billions of bytes
  const std::optional<double> bfloat16 = measure_peak_bfloat16_gflops(threads);
  fmt::print(
      "{{\"float32_gflops\": {:.1f}, \"float64_gflops\": {:.1f}, \"bfloat16_gflops\": {}, "
      "\"read_gigabytes_per_second\": {:.1f}, \"copy_gigabytes_per_second\": {:.1f}}}\n",
      measure_peak_gflops(threads), measure_peak_float64_gflops(threads),
      bfloat16 ? fmt::format("{:.1f}", *bfloat16) : "null", measure_read_gigabytes_per_second(kBeyondCaches),
      measure_copy_gigabytes_per_second(kBeyondCaches));
}

void measure(const Workload& workload, const std::string& device, double seconds, bool profile,
             bool by_shapes) {
  tenon::manual_seed(0);
  const bool on_cpu = device == "cpu";
  const Step step = [on_cpu, queue_step = workload.make_step(device)] {
    queue_step();
    if (!on_cpu) tenon::cuda::synchronize();
  };
  for (int warm_up = 0; warm_up < 3; ++warm_up) step();
  std::optional<tenon::Profiler> profiler;
  if (profile) profiler.emplace();
  const double ms = median_ms(step, seconds, [](double& spent_ms) {
    tenon::distributed::Group::world().broadcast(tenon::from_blob(&spent_ms, {}, tenon::kFloat64));
  });
  if (profiler) fmt::print(stderr, "{}", profiler->table({.by_shapes = by_shapes}));
  const int64_t mebibytes = peak_mebibytes(device);
  // The least time that the arithmetic needs at the machine's peak, or the bytes at its copy speed.
  double floor_ms = 0;
  if (on_cpu && workload.gflop > 0)
    floor_ms = 1e3 * workload.gflop / measure_peak_gflops(tenon::get_num_threads());
  const auto copy_speed = on_cpu ? measure_copy_gigabytes_per_second : measure_gpu_copy_gigabytes_per_second;
  if (workload.gigabytes > 0) floor_ms = 1e3 * workload.gigabytes / copy_speed(workload.gigabytes);
  print_figures(workload.name, ms, floor_ms, mebibytes);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> known;
  for (const Workload& workload : all_workloads()) known.push_back(workload.name);
  std::vector<std::string> names = known;
  for (const Workload& workload : gpu_workloads(false)) known.push_back(workload.name);
  known.emplace_back("cold");
  std::string device = "cpu";
  double seconds = 2;
  int threads = 2;
  bool profile = false;
  bool by_shapes = false;
  bool tiny = false;
  bool without_cudnn = false;
  bool limits = false;
  CLI::App app("Times Tenon's side of the benchmark.");
  app.add_option("names", names, "Workloads; all but the GPU's by default")->check(CLI::IsMember(known));
  app.add_option("--seconds", seconds, "Time spent on each");
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--threads", threads);
  app.add_flag("--profile", profile, "Also print each operator's time");
  app.add_flag("--by-shapes", by_shapes, "Split those times by the shapes of the inputs");
  app.add_flag("--tiny", tiny, "Shrink the GPU's workloads, to check them on a CPU");
  app.add_flag("--without-cudnn", without_cudnn, "Use Tenon's own kernels for convolution on a GPU");
  app.add_flag("--limits", limits, "Print the CPU's peak rates and the speed of its memory instead");
  CLI11_PARSE(app, argc, argv)

  tenon::set_num_threads(threads);
  if (limits) {
    print_limits(threads);
    return 0;
  }
  tenon::cuda::set_cudnn_enabled(!without_cudnn);
  if (std::ranges::count(names, "cold") > 0) {
    train_from_cold(device, tiny);
    // Only the caller can time a process from its start.
    print_figures("cold", 0, 0, peak_mebibytes(device));
  }
  std::vector<Workload> workloads = all_workloads();
  std::ranges::move(gpu_workloads(tiny), std::back_inserter(workloads));
  for (const Workload& workload : workloads) {
    if (std::ranges::count(names, workload.name) > 0) measure(workload, device, seconds, profile, by_shapes);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
