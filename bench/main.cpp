// Times Tenon's side of the benchmark, and prints a line of JSON for each workload. compare.py drives it.

#include <fmt/format.h>
#include <sys/resource.h>
#include <tenon/device.h>
#include <tenon/generator.h>
#include <tenon/parallel.h>
#include <tenon/profiler.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <optional>

#include "workloads.h"

namespace {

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
  const double ms = median_ms(step, seconds);
  if (profiler) fmt::print(stderr, "{}", profiler->table({.by_shapes = by_shapes}));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  // The least time that the arithmetic needs at the machine's peak, or the bytes at its copy speed.
  double floor_ms = 0;
  if (on_cpu && workload.gflop > 0)
    floor_ms = 1e3 * workload.gflop / measure_peak_gflops(tenon::get_num_threads());
  if (on_cpu && workload.gigabytes > 0)
    floor_ms = 1e3 * workload.gigabytes / measure_copy_gigabytes_per_second(workload.gigabytes);
  fmt::print("{{\"workload\": \"{}\", \"ms\": {:.5f}, \"floor_ms\": {:.4f}, \"peak_mib\": {}}}\n",
             workload.name, ms, floor_ms, usage.ru_maxrss / 1024);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> known;
  for (const Workload& workload : all_workloads()) known.push_back(workload.name);
  std::vector<std::string> names = known;
  std::string device = "cpu";
  double seconds = 2;
  int threads = 2;
  bool profile = false;
  bool by_shapes = false;
  CLI::App app("Times Tenon's side of the benchmark.");
  app.add_option("names", names, "Workloads; all by default")->check(CLI::IsMember(known));
  app.add_option("--seconds", seconds, "Time spent on each");
  app.add_option("--device", device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--threads", threads);
  app.add_flag("--profile", profile, "Also print each operator's time");
  app.add_flag("--by-shapes", by_shapes, "Split those times by the shapes of the inputs");
  CLI11_PARSE(app, argc, argv)

  tenon::set_num_threads(threads);
  for (const Workload& workload : all_workloads()) {
    if (std::ranges::count(names, workload.name) > 0) measure(workload, device, seconds, profile, by_shapes);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
