// The micro-kernel for matrix products and convolutions, and the packed operand that it reads. Winograd
// convolutions and attention use a second one, which is in block_product.h.
//
// Note [Words]: the micro-kernel multiplies words, which are as wide as its sums. A word is one float32,
// float64 or int64; or it is two bfloat16 or four int8 that are neighbours along k, where the CPU multiplies
// such a group in one instruction. So one loop serves every dtype, and only the packing knows of groups.
#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

inline constexpr int kMaxTileRows = 8;
inline constexpr int kMaxTileVectors = 4;

/// A few rows of C = A B, held in registers throughout. Steps and offsets count bytes.
///
/// A is read in place. A row's k axis is a list of equal segments: word j of segment s is at
/// `a[row] + segments[s] + j * a_step`. So a row can be a matrix's, or a patch of an image.
/// Each element of C is one chain of multiply-adds in the order of k, however the work is tiled.
struct Tile {
  const char* a[kMaxTileRows];
  int64_t a_step;
  const int64_t* segments;
  int64_t segment_count;
  /// In words, and at least 1.
  int64_t segment_length;
  /// One panel of B: for each word of k, the tile's columns, padded with zeros to whole vectors.
  const char* b;
  /// Row r of the result starts `column` elements after `c[r]`.
  char* c[kMaxTileRows];
  Dtype c_dtype;
  int64_t column;
  int64_t columns;
  /// Each of these holds sums, is read from `column` on, and is added unless it is null: a row that goes to
  /// every row, and the rows of what earlier parts of k gave.
  const char* bias = nullptr;
  const char* earlier = nullptr;
  int64_t earlier_step = 0;
};

/// The micro-kernel's instances for one kind of word, on the SIMD target in use.
struct TileKernels {
  Dtype factor;
  Dtype sum;
  int64_t word_bytes;
  /// The factors in a word.
  int64_t group;
  int64_t lanes;
  /// The columns of a full panel, and the most rows that go with it.
  int64_t panel_width;
  int64_t wide_rows;
  /// By vectors and rows, each less one.
  void (*instances[kMaxTileVectors][kMaxTileRows])(const Tile&);

  int64_t padded(int64_t columns) const { return (columns + lanes - 1) & -lanes; }
  int64_t words(int64_t depth) const { return (depth + group - 1) >> __builtin_ctzll(group); }

  /// The most rows in a tile of a product with that many columns. One vector needs more rows than several
  /// do to keep the multipliers busy.
  int64_t rows_for(int64_t columns) const { return columns <= lanes ? kMaxTileRows : wide_rows; }

  /// Computes `rows` rows of `columns` columns, from consecutive panels that are `depth_words` deep. Sets the
  /// tile's `b`, `column` and `columns`.
  void run(Tile& tile, int64_t rows, const char* panels, int64_t depth_words, int64_t columns) const {
    for (tile.column = 0, tile.b = panels; tile.column < columns; tile.column += panel_width) {
      tile.columns = std::min(panel_width, columns - tile.column);
      instances[(tile.columns - 1) >> __builtin_ctzll(lanes)][rows - 1](tile);
      tile.b += depth_words * panel_width * word_bytes;
    }
  }
};

/// The kernels for factors of that dtype. bfloat16 and 8-bit integers go in groups where that is faster on
/// this CPU. Otherwise the 16-bit floats are widened to float32 as they are packed, and integers to int64.
/// A group of bytes takes A as unsigned and B as signed, which makes no difference to an 8-bit result.
const TileKernels& tile_kernels(Dtype dtype = kFloat32);

/// For tests: makes every CPU multiply in groups, with a scalar stand-in for an instruction that it lacks.
/// No operator may be running.
void set_groups_forced(bool forced);

/// Copies `depth` rows of `columns` factors to a panel whose rows are `width` words long. The rest of the
/// last vector and of the last word is filled with zeros.
void pack_panel(const TileKernels& kernels, void* panel, int64_t width, const MatrixRef& b, int64_t depth,
                int64_t columns);

/// Packs `columns` columns as consecutive panels: `words(depth) * padded(columns)` words.
void pack_panels(const TileKernels& kernels, char* panels, const MatrixRef& b, int64_t depth,
                 int64_t columns);

/// Makes `count` words, each of one 16-bit value from `first` and one from `second`, or a zero if that is
/// null.
void interleave(void* words, const void* first, const void* second, int64_t count);

}  // namespace tenon::cpu
