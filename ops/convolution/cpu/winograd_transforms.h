// Winograd's F(4,3) computes 4x4 outputs of a 3x3 filter from 6x6 inputs with 36 multiplications, not 144,
// and F(2,5) 2x2 outputs of a 5x5 filter, instead of 100. Inputs and filters are transformed to 36 planes
// each, every plane is a matrix product over the channels, and the products are transformed back. Vectors run
// over channels, of which there must be a vector's worth.
//
// Note [Winograd's error]: the terms that do not belong to an output cancel only to rounding, so every output
// of a tile has an error in proportion to the tile's largest input. That is fine while the output's own
// window holds a value of about that size. The other outputs are computed again directly, and so is a
// filter's gradient where it is far smaller than the sums that it was the difference of.
#pragma once

#include <algorithm>
#include <array>

#include "ops/toolkit/cpu/gemm/block_product.h"
#include "ops/toolkit/cpu/images.h"

namespace tenon::cpu {

inline constexpr int64_t kPlanes = 36;

/// The square tiles that cover a batch of outputs, numbered by image, row and column. A strip is a row of
/// them.
struct TileGrid {
  /// `taps` is 3 or 5.
  TileGrid(const Images& outputs, int64_t taps)
      : side(7 - taps),
        per_strip(ceil_div(outputs.width, side)),
        strips_per_image(ceil_div(outputs.height, side)),
        strips(outputs.count * strips_per_image) {}

  int64_t tiles() const { return strips * per_strip; }
  /// Where a strip starts in images of that height, whose rows count on from one to the next.
  int64_t first_row(int64_t strip, int64_t height) const {
    return strip / strips_per_image * height + std::min(strip % strips_per_image * side, height);
  }

  /// The image, and the first output row and column, of a tile.
  std::array<int64_t, 3> corner_of(int64_t tile) const {
    const int64_t strip = tile / per_strip;
    return {strip / strips_per_image, strip % strips_per_image * side, tile % per_strip * side};
  }

  int64_t side;
  int64_t per_strip;
  int64_t strips_per_image;
  int64_t strips;
};

/// 36 matrices of one size.
struct Planes {
  /// Sizes that are powers of two would crowd a few sets of the cache, so planes and long rows get a gap.
  Planes(int64_t rows, int64_t columns)
      : pitch(round_up(columns, 16) + (columns > 64 ? 16 : 0)), step((rows * pitch) | 16) {}

  int64_t floats() const { return kPlanes * step; }
  Planes at(float* memory) const {
    Planes placed = *this;
    placed.data = memory;
    return placed;
  }
  Planes from_row(int64_t row) const { return at(data + row * pitch); }
  Rows operator[](int64_t plane) const { return {data + plane * step, pitch}; }

  float* data = nullptr;
  int64_t pitch;
  int64_t step;
};

/// Images as tiles read them: output (0,0) has its window at (-top, -left), and outside lie zeros.
struct TileSource {
  TileSource(const Images& images, int64_t top, int64_t left)
      : images(images), top(top), left(left), zero_row(zeros({images.width * images.channels})) {}

  /// The source with what those tiles read as channels-last floats. The transforms take only such a source.
  TileSource staged_for(const TileGrid& grid, Span tiles, Scratch use) const {
    const auto row_below = [&](int64_t tile, int64_t depth) {
      const auto [image, row, column] = grid.corner_of(tile);
      return image * images.height + std::clamp<int64_t>(row - top + depth, 0, images.height - 1);
    };
    TileSource staged = *this;
    staged.images = read_rows(images, {row_below(tiles.begin, 0), row_below(tiles.end - 1, reach - 1) + 1},
                              kFloat32, use);
    return staged;
  }

  /// The pixel that far from the window of output (0,0), or zeros.
  const float* pixel(int64_t image, int64_t row, int64_t column) const {
    const bool inside =
        row >= top && row - top < images.height && column >= left && column - left < images.width;
    return inside ? images.pixel(image, row - top, column - left) : elements(zero_row);
  }

  Images images;
  int64_t top;
  int64_t left;
  /// The rows that a tile reads.
  int64_t reach = 6;
  Tensor zero_row;
  /// What each channel's values count for in the search for faults: its largest weight, over that of all.
  const float* importance = nullptr;
};

/// The rows of `images` that lie beside those tiles, which may run past the last. None if they are staged.
inline ArrayRef<float> rows_beside(const Images& images, const TileGrid& grid, Span tiles) {
  if (!images.is_channels_last_in(kFloat32)) return {};
  const auto first_row = [&](int64_t tile) {
    return images.pixel(
        0, grid.first_row(std::min(ceil_div(tile, grid.per_strip), grid.strips), images.height), 0);
  };
  return {first_row(tiles.begin), first_row(tiles.end)};
}

/// The outputs of a tile that the transform would get wrong, with the bit `row * side + column` for each.
struct TileFaults {
  /// Their windows hold only zeros.
  uint16_t blank = 0;
  /// Their windows hold only values that are far smaller than others in the tile.
  uint16_t swamped = 0;
};

// Each of these three has a row of the planes for each tile. So has `faults`, unless it is null.
void transform_inputs(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles,
                      TileFaults* faults = nullptr);
void transform_output_grads(const Planes& planes, const TileSource& source, const TileGrid& grid, Span tiles);
/// False if an output is not finite. `bias` may be null.
bool finish_outputs(const Images& outputs, Span channels, const float* bias, const Planes& planes,
                    const TileGrid& grid, Span tiles);

/// From an array of `count` floats for each tap, one after the other, to 36 that are `step` apart. `count` is
/// whole vectors.
void transform_filters(float* planes, int64_t step, const float* taps, int64_t count, int64_t filter_side);
/// From rows [filter, channel] of the planes to KRSC. `peaks` [filter, channel] gets the largest magnitude in
/// any plane. False if a result is not finite.
bool finish_filter_grads(float* filters, float* peaks, const Planes& planes, int64_t count, int64_t channels,
                         int64_t filter_side);
/// Returns the largest magnitude in `row`, and raises each element of `largest` to that of its own column.
float track_largest(float* largest, const float* row, int64_t channels);
/// Returns how many elements of `row` are below that share of their peaks, and adds 1 to `counts` for each.
float count_below(float* counts, const float* row, const float* peaks, float share, int64_t channels);

}  // namespace tenon::cpu
