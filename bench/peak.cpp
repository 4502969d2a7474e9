#include <tenon/parallel.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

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
template <class T>
double multiply_add(int64_t rounds) {
  constexpr int kChains = 12;
  const hn::ScalableTag<T> numbers;
  volatile T opaque = 0.5;
  const auto half = hn::Set(numbers, opaque);
  hn::Vec<decltype(numbers)> chains[kChains];
  for (auto& chain : chains) chain = hn::Set(numbers, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (auto& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  for (const auto& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * static_cast<double>(hn::Lanes(numbers) * rounds);
}

double multiply_add_float32(int64_t rounds) { return multiply_add<float>(rounds); }
double multiply_add_float64(int64_t rounds) { return multiply_add<double>(rounds); }

// `count` must be a multiple of the number of lanes.
void read_words(const uint32_t* words, int64_t count) {
  const hn::ScalableTag<uint32_t> tag;
  auto sums = hn::Zero(tag);
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(tag)))
    sums = hn::Add(sums, hn::LoadU(tag, words + i));
  [[maybe_unused]] const volatile uint32_t opaque = hn::GetLane(hn::SumOfLanes(tag, sums));
}

}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {

HWY_EXPORT(multiply_add_float32);
HWY_EXPORT(multiply_add_float64);
HWY_EXPORT(read_words);

double run_float32(int64_t rounds) { return HWY_DYNAMIC_DISPATCH(multiply_add_float32)(rounds); }
double run_float64(int64_t rounds) { return HWY_DYNAMIC_DISPATCH(multiply_add_float64)(rounds); }
void read(const uint32_t* words, int64_t count) { HWY_DYNAMIC_DISPATCH(read_words)(words, count); }

#if defined(__x86_64__)
// vdpbf16ps adds two products to each of 16 sums. Its latency is longer than a multiply-add's, so it needs
// more chains.
__attribute__((target("avx512f,avx512bf16"))) double run_bfloat16(int64_t rounds) {
  constexpr int kChains = 24;
  volatile float opaque = 0.5F;
  const __m512bh halves = _mm512_cvtne2ps_pbh(_mm512_set1_ps(opaque), _mm512_set1_ps(opaque));
  __m512 chains[kChains];
  for (__m512& chain : chains) chain = _mm512_set1_ps(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(24)
    for (__m512& chain : chains) chain = _mm512_dpbf16_ps(chain, halves, halves);
  }
  for (const __m512& chain : chains) opaque = _mm512_cvtss_f32(chain);
  return 4.0 * 16 * kChains * static_cast<double>(rounds);
}
#endif

// The best of several trials in which each thread calls `run` once.
double gflops(double (*run)(int64_t rounds), int threads) {
  constexpr int64_t kRounds = 2'000'000;
  const double flops = run(kRounds) * threads;
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    tenon::parallel_for(0, threads, 1, [run](int64_t /*begin*/, int64_t /*end*/) { run(kRounds); });
    best = std::max(
        best,
        flops / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace peak

double measure_peak_gflops(int threads) { return peak::gflops(peak::run_float32, threads); }

double measure_peak_float64_gflops(int threads) { return peak::gflops(peak::run_float64, threads); }

std::optional<double> measure_peak_bfloat16_gflops([[maybe_unused]] int threads) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bf16")) return peak::gflops(peak::run_bfloat16, threads);
#endif
  return std::nullopt;
}

double measure_read_gigabytes_per_second(double gigabytes) {
  constexpr int64_t kTaskWords = 1 << 18;
  const auto tasks = static_cast<int64_t>(std::ceil(gigabytes * 1e9 / (4 * kTaskWords)));
  const std::vector<uint32_t> words(tasks * kTaskWords, 1);
  const auto read = [&] {
    tenon::parallel_for(0, tasks * kTaskWords, kTaskWords,
                        [&](int64_t begin, int64_t end) { peak::read(&words[begin], end - begin); });
  };
  return 4e-6 * static_cast<double>(words.size()) / median_ms(read, 0.3);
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
