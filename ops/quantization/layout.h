// How quantised weights are stored, and how inputs are rounded for them.
//
// Note [Quantised layout]: a matrix is padded with zeros to B blocks of 16 rows and G groups of 32 columns.
// Its scales are bfloat16 [B,G,16], and its codes are uint8 [B,G,W,16,4], where W is the number of bits. So a
// SIMD lane is a row, and holds four neighbouring columns as one word. In 8 bits, byte j of word w is column
// 4w + j, and stands for (byte - 128) * scale. In 4 bits, the byte's low half is that column and its high
// half is 16 columns further on, and each stands for (half - 8) * scale. A stack of matrices has one more
// dimension in front.
//
// Note [Rounded inputs]: a group of 32 inputs is scaled so that each input, and the sum of each even-odd
// pair, is within ±127. A pair's products with two unsigned bytes then add up within 16 bits, which is all
// that AVX2 keeps.
#pragma once

#include <cstdint>

namespace tenon::quantized {

inline constexpr int64_t kBlockRows = 16;
inline constexpr int64_t kGroupColumns = 32;
inline constexpr int64_t kWordColumns = 4;

/// The code that stands for 0.
constexpr int zero_code(int64_t bits) { return 1 << (bits - 1); }

/// The code that a group's largest magnitude gets. The scale takes the sign that this needs, so that 4 bits
/// can use their one extra negative code. Scales that lower the squared error were measured to raise
/// perplexity.
constexpr float extreme_code(int64_t bits) { return bits == 8 ? 127 : -8; }

/// Magnitudes below this count as 0, so that their reciprocals stay finite.
inline constexpr float kSmallest = 1e-30F;

}  // namespace tenon::quantized
