// What the kernels of grid sampling know about a block of points. grid_sample.cpp explains taps and corners.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// The points in a block. Every vector's length divides it.
inline constexpr int64_t kGridBlock = 128;
/// The offset of a tap or a corner that lies outside the input. All of its bits are set.
inline constexpr int32_t kOutside = -1;

/// A row for each tap or corner, and a column for each point. The bicubic filter has the most corners.
template <class T, int kRows = 16>
using GridRows = T[kRows][kGridBlock];

struct GridTaps {
  GridRows<int32_t, 4> offset;
  GridRows<float, 4> weight;
  GridRows<float, 4> slope;
};

struct GridCorners {
  int count;
  /// Within a channel.
  GridRows<int32_t> offset;
  GridRows<float> weight;
  /// The derivative of the weight by each coordinate.
  GridRows<float> slope[3];
};

}  // namespace tenon::cpu
