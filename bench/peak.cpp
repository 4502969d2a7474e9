#include <tenon/parallel.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "workloads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#if !defined(__x86_64__)
#define HWY_COMPILE_ONLY_STATIC
#endif
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Runs enough independent chains to hide the latency, and returns how many operations that was.
double multiply_add(int64_t rounds) {
  constexpr int kChains = 12;
  const hn::ScalableTag<float> floats;
  volatile float opaque = 0.5F;
  const auto half = hn::Set(floats, opaque);
  hn::Vec<decltype(floats)> chains[kChains];
  for (auto& chain : chains) chain = hn::Set(floats, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (auto& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  for (const auto& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * static_cast<double>(hn::Lanes(floats) * rounds);
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_add);

double run(int64_t rounds) { return HWY_DYNAMIC_DISPATCH(multiply_add)(rounds); }

}  // namespace peak

double measure_peak_gflops(int threads) {
  constexpr int64_t kRounds = 2'000'000;
  const double flops = peak::run(kRounds) * threads;
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    tenon::parallel_for(0, threads, 1, [](int64_t /*begin*/, int64_t /*end*/) { peak::run(kRounds); });
    best = std::max(
        best,
        flops / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

double measure_copy_gigabytes_per_second(double gigabytes) {
  const auto bytes = static_cast<int64_t>(gigabytes * 1e9 / 2);
  const std::vector<char> from(bytes, 1);
  std::vector<char> to(bytes);
  const auto copy = [&] {
    tenon::parallel_for(0, bytes, 1 << 18, [&](int64_t begin, int64_t end) {
      std::memcpy(&to[begin], &from[begin], end - begin);
    });
  };
  return 1e3 * gigabytes / median_ms(copy, 0.3);
}
#endif
