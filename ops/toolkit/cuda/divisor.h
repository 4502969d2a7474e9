#pragma once

#include <bit>
#include <cstdint>

#include "core/src/tensor/host_device.h"

namespace tenon::cuda {

/// Divides numbers below 2^31 by a multiplication, after Granlund and Montgomery.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(uint32_t value)
      : value_(value),
        shift_(std::bit_width(value - 1)),
        multiplier_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value) << 32) / value + 1)) {}

  /// Leaves the quotient in `number`.
  TENON_HD uint32_t take_remainder(uint32_t& number) const {
    const uint32_t whole = number;
    number = (static_cast<uint32_t>(uint64_t{whole} * multiplier_ >> 32) + whole) >> shift_;
    return whole - number * value_;
  }

 private:
  uint32_t value_ = 1;
  uint32_t shift_ = 0;
  uint32_t multiplier_ = 1;
};

}  // namespace tenon::cuda
