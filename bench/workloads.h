#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

using Step = std::function<void()>;

struct Workload {
  std::string name;
  /// The multiplications and additions in one step's products and convolutions, in billions.
  double gflop;
  /// For one that is bound by memory: what a step must read and write, in billions of bytes.
  double gigabytes;
  std::function<Step(const std::string& device)> make_step;
};

const std::vector<Workload>& all_workloads();

/// The GPU benchmark runs these two at sizes of its own.
Step permute(int64_t tokens, int64_t width, int64_t experts, int64_t k, bool in_bfloat16,
             const std::string& device);
Step fusion(int64_t side, const std::string& device);

/// What `threads` cores reach together on float32 multiply-adds that never leave their registers.
double measure_peak_gflops(int threads);
double measure_peak_float64_gflops(int threads);
/// The same for AVX-512's products of bfloat16, or nothing if the CPU lacks them.
std::optional<double> measure_peak_bfloat16_gflops(int threads);

/// What all the threads reach together in reading that many billions of bytes.
double measure_read_gigabytes_per_second(double gigabytes);

/// What all the threads reach together in copying `gigabytes` / 2, counting both reads and writes.
double measure_copy_gigabytes_per_second(double gigabytes);

/// The median time of a step, over at least five steps and that many seconds. `agree` may change the
/// milliseconds spent so far, so that several ranks take the same number of steps.
double median_ms(const Step& step, double seconds, const std::function<void(double&)>& agree = {});
