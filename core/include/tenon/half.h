#pragma once

#include <bit>
#include <cstdint>

namespace tenon {

/// IEEE binary16. Converts to and from float, rounding to nearest even; arithmetic happens in float.
struct Half {
  uint16_t bits;

  Half() = default;
  constexpr Half(float value) : bits(encode(value)) {}

  constexpr operator float() const {
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = (bits & 0x7FFFU) << 13;
    if (magnitude >= 0x0F800000U) return std::bit_cast<float>(sign | magnitude | 0x7F800000U);
    if (magnitude >= 0x00800000U) return std::bit_cast<float>(sign | (magnitude + 0x38000000U));
    // A subnormal is decoded by adding a leading one and then subtracting it. This way no float operand is a
    // denormal, which a CPU may flush to zero.
    const float subnormal = std::bit_cast<float>(magnitude + 0x38800000U) - 0x1p-14F;
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(subnormal));
  }

 private:
  static constexpr uint16_t encode(float value) {
    const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFU;
    uint32_t result = 0;
    if (magnitude > 0x7F800000U) {
      result = 0x7E00U;
    } else if (magnitude >= 0x47800000U) {
      result = 0x7C00U;
    } else if (magnitude < 0x38800000U) {
      // Floats near 0.5 are spaced like binary16's subnormals, so the addition does the rounding.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    } else {
      result = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return static_cast<uint16_t>(sign | result);
  }
};

/// The upper 16 bits of a float. Converts to and from float, rounding to nearest even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  constexpr BFloat16(float value) : bits(encode(std::bit_cast<uint32_t>(value))) {}

  constexpr operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

 private:
  static constexpr uint16_t encode(uint32_t word) {
    if ((word & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
    return static_cast<uint16_t>((word + 0x7FFFU + ((word >> 16) & 1U)) >> 16);
  }
};

// `+=` and the like compute in float and round once.
#define TENON_COMPOUND_ASSIGNMENT(assign, symbol)                               \
  constexpr Half& operator assign(Half & a, float b) { return a = a symbol b; } \
  constexpr BFloat16& operator assign(BFloat16 & a, float b) { return a = a symbol b; }
TENON_COMPOUND_ASSIGNMENT(+=, +)
TENON_COMPOUND_ASSIGNMENT(-=, -)
TENON_COMPOUND_ASSIGNMENT(*=, *)
TENON_COMPOUND_ASSIGNMENT(/=, /)
#undef TENON_COMPOUND_ASSIGNMENT

}  // namespace tenon
