#pragma once

#include <array>
#include <cstdint>

#include "tenon/generator.h"

namespace tenon::cpu {

inline constexpr int64_t kRandomWords = 256;

/// The words of detail::philox from `first_block` on, made several blocks at a time.
std::array<uint32_t, kRandomWords> random_words(RandomStream stream, uint64_t first_block);

}  // namespace tenon::cpu
