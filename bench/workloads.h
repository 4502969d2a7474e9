#pragma once

#include <functional>
#include <string>
#include <vector>

using Step = std::function<void()>;

struct Workload {
  std::string name;
  /// The multiplications and additions in one step's products and convolutions, in billions.
  double gflop;
  /// For one that is bound by memory: what a step must read and write, in billions of bytes.
  double gigabytes;
  Step (*make_step)(const std::string& device);
};

const std::vector<Workload>& all_workloads();

/// What `threads` cores reach together on multiply-adds that never leave their registers.
double measure_peak_gflops(int threads);

/// What all the threads reach together in copying `gigabytes` / 2, counting both reads and writes.
double measure_copy_gigabytes_per_second(double gigabytes);

/// The median time of a step, over at least five steps and that many seconds.
double median_ms(const Step& step, double seconds);
