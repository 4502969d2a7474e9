#include "random_words.h"

#include <algorithm>

#include "core/src/cpu/simd.h"
#include "core/src/random/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/creation/cpu/random_words.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

void fill_words(uint32_t* words, RandomStream stream, uint64_t first_block) {
  for (int64_t block = 0; block < kRandomWords / 4; ++block)
    std::ranges::copy(detail::philox(stream, first_block + block), words + 4 * block);
}

#else

// A 64-bit lane works on one block, and holds a word in its lower half. MulEven reads only that half, so the
// upper one is never cleared.
void fill_words(uint32_t* words, RandomStream stream, uint64_t first_block) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint64_t> wide;
  const hn::Repartition<uint32_t, decltype(wide)> narrow;
  using Wide = hn::Vec<decltype(wide)>;
  const auto times = [&](Wide x, uint32_t factor)
                         HWY_ATTR { return hn::MulEven(hn::BitCast(narrow, x), hn::Set(narrow, factor)); };
  const auto paired = [&](Wide low, Wide high) HWY_ATTR {
    return hn::BitCast(wide,
                       hn::OddEven(hn::BitCast(narrow, hn::ShiftLeft<32>(high)), hn::BitCast(narrow, low)));
  };

  // Each round waits for the last one's products, so independent registers take turns.
  constexpr int kInFlight = 2;
  constexpr int64_t kLanes = hn::MaxLanes(wide);
  const Wide counters = hn::Iota(wide, stream.offset + first_block);
  for (int64_t block = 0; block < kRandomWords / 4; block += kInFlight * kLanes) {
    Wide x[kInFlight][4];
    for (int i = 0; i < kInFlight; ++i) {
      x[i][0] = hn::Add(counters, hn::Set(wide, block + i * kLanes));
      x[i][1] = hn::ShiftRight<32>(x[i][0]);
      x[i][2] = x[i][3] = hn::Zero(wide);
    }
    auto key0 = static_cast<uint32_t>(stream.key);
    auto key1 = static_cast<uint32_t>(stream.key >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < detail::kPhiloxRounds; ++round) {
#pragma GCC unroll 2
      for (auto& [x0, x1, x2, x3] : x) {
        const Wide first = times(x0, detail::kPhiloxFactor0);
        const Wide second = times(x2, detail::kPhiloxFactor1);
        x0 = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(x1, hn::Set(wide, key0)));
        x1 = second;
        x2 = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(x3, hn::Set(wide, key1)));
        x3 = first;
      }
      key0 += detail::kPhiloxKeyStep0;
      key1 += detail::kPhiloxKeyStep1;
    }
    for (int i = 0; i < kInFlight; ++i) {
      uint64_t pairs[2 * kLanes];
      hn::StoreInterleaved2(paired(x[i][0], x[i][1]), paired(x[i][2], x[i][3]), wide, pairs);
      hwy::CopyBytes<sizeof pairs>(pairs, words + 4 * (block + i * kLanes));
    }
  }
}

#endif

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {
HWY_EXPORT(fill_words);
}  // namespace

std::array<uint32_t, kRandomWords> random_words(RandomStream stream, uint64_t first_block) {
  std::array<uint32_t, kRandomWords> words;
  HWY_DYNAMIC_DISPATCH(fill_words)(words.data(), stream, first_block);
  return words;
}

}  // namespace tenon::cpu
#endif
