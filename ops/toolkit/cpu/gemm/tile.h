// The micro-kernel for float32 matrix products and convolutions, and the packed operand that it reads.
// Winograd convolutions and attention use a second micro-kernel, which is in block_product.h.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tenon::cpu {

inline constexpr int kMaxTileRows = 8;
inline constexpr int kMaxTileVectors = 4;

/// A few rows of C = A B, held in registers throughout.
///
/// A is read in place. A row's k axis is a list of equal segments: element j of segment s is
/// `a[row][segments[s] + j * a_step]`. So a row can be a matrix's, or a patch of an image.
/// Each element of C is one chain of multiply-adds in the order of k, however the work is tiled.
struct Tile {
  const float* a[kMaxTileRows];
  int64_t a_step;
  const int64_t* segments;
  int64_t segment_count;
  /// At least 1.
  int64_t segment_length;
  /// One panel of B: for each k, the tile's columns, padded with zeros to whole vectors.
  const float* b;
  /// Row r of the result starts at `c[r] + column`.
  float* c[kMaxTileRows];
  int64_t column;
  int64_t columns;
  /// Added to each row, from `column` on, unless null.
  const float* bias;
  /// Add to C, instead of overwriting it.
  bool accumulate;
};

/// The micro-kernel's instances for the SIMD target in use.
struct TileKernels {
  int64_t lanes;
  /// The columns of a full panel, and the most rows that go with it.
  int64_t panel_width;
  int64_t wide_rows;
  /// By vectors and rows, each less one.
  void (*instances[kMaxTileVectors][kMaxTileRows])(const Tile&);

  int64_t padded(int64_t columns) const { return (columns + lanes - 1) & -lanes; }

  /// The most rows in a tile of a product with that many columns. One vector needs more rows than several
  /// do to keep the multipliers busy.
  int64_t rows_for(int64_t columns) const { return columns <= lanes ? kMaxTileRows : wide_rows; }

  /// Computes `rows` rows of columns [begin, end), panel by panel. `panels` is the first of those panels,
  /// each `depth` deep. Sets the tile's `b`, `column` and `columns`.
  void run(Tile& tile, int64_t rows, const float* panels, int64_t depth, int64_t begin, int64_t end) const {
    for (tile.column = begin, tile.b = panels; tile.column < end; tile.column += panel_width) {
      tile.columns = std::min(panel_width, end - tile.column);
      instances[(tile.columns - 1) >> __builtin_ctzll(lanes)][rows - 1](tile);
      tile.b += depth * padded(tile.columns);
    }
  }
};

const TileKernels& tile_kernels();

/// Copies `depth` rows of `columns` values, with any steps, to rows of a panel that are `width` long.
void pack_panel(float* panel, int64_t width, const float* b, int64_t depth_step, int64_t column_step,
                int64_t depth, int64_t columns);

/// Packs `columns` columns as consecutive panels: `depth * kernels.padded(columns)` floats.
void pack_panels(const TileKernels& kernels, float* panels, const float* b, int64_t depth_step,
                 int64_t column_step, int64_t depth, int64_t columns);

}  // namespace tenon::cpu
