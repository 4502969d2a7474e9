// The arguments of grid sampling.
#pragma once

#include <cstdint>

namespace tenon {

/// In the order of LibTorch's numbers for them.
enum class GridFilter : uint8_t { Linear, Nearest, Cubic };
enum class GridPadding : uint8_t { Zeros, Border, Reflection };

struct GridMethod {
  GridFilter filter = GridFilter::Linear;
  GridPadding padding = GridPadding::Zeros;
  bool align_corners = false;

  /// The pixels that one unit of a coordinate spans, along an axis of that size.
  double scale(int64_t size) const { return static_cast<double>(align_corners ? size - 1 : size) / 2; }
  /// The position, in pixels, of the coordinate -1.
  double origin() const { return align_corners ? 0 : -0.5; }
};

/// The slope of the cubic filter at a distance of one pixel.
inline constexpr double kGridCubicSlope = -0.75;

}  // namespace tenon
