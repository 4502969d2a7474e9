#pragma once

#include <functional>
#include <string>
#include <vector>

using Step = std::function<void()>;

struct Workload {
  std::string name;
  /// The multiplications and additions in one step's products and convolutions, in billions.
  double gflop;
  Step (*make_step)();
};

const std::vector<Workload>& all_workloads();

/// What `threads` cores reach together on multiply-adds that never leave their registers.
double measure_peak_gflops(int threads);
