#include <algorithm>
#include <chrono>

#include "workloads.h"

double median_ms(const Step& step, double seconds, const std::function<void(double&)>& agree) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double spent_ms = 0;
  while (times.size() < 5 || spent_ms < 1e3 * seconds) {
    const auto start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    spent_ms += times.back();
    if (agree) agree(spent_ms);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}
