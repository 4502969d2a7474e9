#pragma once

#include <array>
#include <cstdint>

#include "tenon/generator.h"

namespace tenon::detail {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxFactor0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxFactor1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;

/// Block `block` of a stream, by Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
constexpr std::array<uint32_t, 4> philox(RandomStream stream, uint64_t block) {
  const uint64_t counter = stream.offset + block;
  auto x0 = static_cast<uint32_t>(counter);
  auto x1 = static_cast<uint32_t>(counter >> 32);
  uint32_t x2 = 0;
  uint32_t x3 = 0;
  auto key0 = static_cast<uint32_t>(stream.key);
  auto key1 = static_cast<uint32_t>(stream.key >> 32);
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactor0} * x0;
    const uint64_t second = uint64_t{kPhiloxFactor1} * x2;
    x0 = static_cast<uint32_t>(second >> 32) ^ x1 ^ key0;
    x1 = static_cast<uint32_t>(second);
    x2 = static_cast<uint32_t>(first >> 32) ^ x3 ^ key1;
    x3 = static_cast<uint32_t>(first);
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return {x0, x1, x2, x3};
}

/// The 64 bits that a stream holds for element `index`.
constexpr uint64_t random_bits(RandomStream stream, uint64_t index) {
  const std::array<uint32_t, 4> words = philox(stream, index / 2);
  return uint64_t{words[index % 2 * 2]} << 32 | words[index % 2 * 2 + 1];
}

}  // namespace tenon::detail
