#include <algorithm>
#include <chrono>

#include "workloads.h"

double median_ms(const Step& step, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double spent_ms = 0; times.size() < 5 || spent_ms < 1e3 * seconds; spent_ms += times.back()) {
    const auto start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}
