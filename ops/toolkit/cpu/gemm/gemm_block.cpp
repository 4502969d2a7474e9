#include "gemm_block.h"

#include <cstring>

#include "ops/toolkit/cpu/kernel_support.h"
#include "tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxLayerDepth = 256;
constexpr int64_t kCopiedRows = 120;  // of a transposed A at a time; a multiple of each tile's height

// Where the tiles of a block find A.
struct TiledRows {
  const float* first;
  int64_t tile_step;
  int64_t row_step;
  int64_t depth_step;
};

// To [tile][k][kMaxTileRows], reading along memory.
TiledRows copy_transposed(float* copy, const float* a, int64_t depth_step, int64_t depth, int64_t rows,
                          int64_t height) {
  const int64_t tile_step = (depth + 2) * kMaxTileRows;  // the gap spreads the tiles over the cache's sets
  for (int64_t k = 0; k < depth; ++k, a += depth_step) {
    for (int64_t row = 0; row < rows; row += 16) __builtin_prefetch(a + 8 * depth_step + row);
    float* to = copy + k * kMaxTileRows;
    int64_t row = 0;
    for (; row + kMaxTileRows <= rows; row += height, to += tile_step) {
      std::memcpy(to, a + row, kMaxTileRows * sizeof(float));
    }
    for (; row < rows; row += height, to += tile_step) {
      for (int64_t r = 0; r < height; ++r) to[r] = a[std::min(row + r, rows - 1)];
    }
  }
  return {copy, tile_step, 1, kMaxTileRows};
}

// AVX-512's tile is wide enough to wait for one line of A at each k, unless those lines crowd a few sets of
// L2.
bool copies_a(const Product<float>& p) {
  return has_transposed_a(p) && (tile_kernels().lanes <= 8 || p.a.column_step >= 1024);
}

void run_epilogue(const Product<float>& p, const Block& block) {
  if (p.epilogue == nullptr) return;
  const int64_t first = (block.batch * p.m + block.row) * p.n + block.column;
  if (block.columns == p.n) return (*p.epilogue)(first, block.rows * p.n);
  for (int64_t r = 0; r < block.rows; ++r) (*p.epilogue)(first + r * p.n, block.columns);
}

// Adds the layer [k, k + depth) to the block.
void multiply_layer(const Product<float>& p, const Block& block, int64_t k, int64_t depth, const TiledRows& a,
                    const float* panels) {
  static constexpr int64_t kOneSegment = 0;
  const TileKernels& kernels = tile_kernels();
  const bool last = k + depth == p.k;
  Tile tile;
  tile.a_step = a.depth_step;
  tile.segments = &kOneSegment;
  tile.segment_count = 1;
  tile.segment_length = depth;
  tile.bias = last ? p.bias : nullptr;
  tile.accumulate = k > 0;
  float* c = p.c + (block.batch * p.m + block.row) * p.n;
  const int64_t height = kernels.rows_for(block.columns);
  const float* rows_of_a = a.first;
  for (int64_t first = 0; first < block.rows; first += height, rows_of_a += a.tile_step) {
    const int64_t rows = std::min(height, block.rows - first);
    for (int64_t r = 0; r < rows; ++r) {
      tile.a[r] = rows_of_a + r * a.row_step;
      tile.c[r] = c + (first + r) * p.n;
    }
    kernels.run(tile, rows, panels, depth, block.column, block.column + block.columns);
    if (last) run_epilogue(p, {block.batch, block.row + first, rows, block.column, block.columns});
  }
}

}  // namespace

int64_t layer_depth(int64_t k) { return ceil_div(k, ceil_div(k, kMaxLayerDepth)); }

bool has_transposed_a(const Product<float>& product) {
  return product.a.row_step == 1 && product.a.column_step > 48;
}

void multiply_block(const Product<float>& p, const Block& block, const float* packed_b) {
  if (packed_b == nullptr && has_few_rows(p)) {
    multiply_unpacked(p, block);
    return run_epilogue(p, block);
  }
  const TileKernels& kernels = tile_kernels();
  const int64_t layer = layer_depth(p.k);
  const int64_t height = kernels.rows_for(block.columns);
  const int64_t b_floats = packed_b ? 0 : layer * kernels.padded(block.columns);
  const int64_t a_floats = copies_a(p) ? (layer + 2) * kMaxTileRows * kCopiedRows / height : 0;
  float* scratch = task_scratch(b_floats + a_floats);
  for (int64_t k = 0; k < p.k; k += layer) {
    const int64_t depth = std::min(layer, p.k - k);
    const float* panels = packed_b ? packed_b + k * kernels.padded(p.n) + block.column * depth : scratch;
    if (packed_b == nullptr) {
      pack_panels(kernels, scratch, p.b.at(block.batch, k, block.column), p.b.row_step, p.b.column_step,
                  depth, block.columns);
    }
    if (a_floats == 0) {
      const TiledRows a{p.a.at(block.batch, block.row, k), height * p.a.row_step, p.a.row_step,
                        p.a.column_step};
      multiply_layer(p, block, k, depth, a, panels);
      continue;
    }
    const int64_t band = round_up(ceil_div(block.rows, ceil_div(block.rows, kCopiedRows)), height);
    for (Block part = block; part.row < block.row + block.rows; part.row += band) {
      part.rows = std::min(band, block.row + block.rows - part.row);
      const float* a = p.a.at(block.batch, part.row, k);
      multiply_layer(p, part, k, depth,
                     copy_transposed(scratch + b_floats, a, p.a.column_step, depth, part.rows, height),
                     panels);
    }
  }
}

}  // namespace tenon::cpu
