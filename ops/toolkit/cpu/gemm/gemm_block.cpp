#include "gemm_block.h"

#include <cstring>

#include "tenon/window.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxLayerWords = 256;
constexpr int64_t kCopiedRows = 120;  // of A at a time; a multiple of each tile's height

// Where the tiles of a block find the words of A. Steps count bytes.
struct TiledRows {
  const char* first;
  int64_t tile_step;
  int64_t row_step;
  int64_t depth_step;
};

// From [k][row] to [tile][k][kMaxTileRows], reading along memory.
template <size_t kWordBytes>
TiledRows copy_transposed(char* copy, const TiledRows& a, int64_t words, int64_t rows, int64_t height) {
  constexpr int64_t kLine = kMaxTileRows * kWordBytes;
  const int64_t tile_step = (words + 2) * kLine;  // the gap spreads the tiles over the cache's sets
  const char* from = a.first;
  for (int64_t k = 0; k < words; ++k, from += a.depth_step) {
    for (int64_t at = 0; at < rows * int64_t{kWordBytes}; at += 64)
      __builtin_prefetch(from + 8 * a.depth_step + at);
    char* to = copy + k * kLine;
    int64_t row = 0;
    for (; row + kMaxTileRows <= rows; row += height, to += tile_step)
      std::memcpy(to, from + row * kWordBytes, kLine);
    for (; row < rows; row += height, to += tile_step)
      std::memcpy(to, from + row * kWordBytes, (rows - row) * kWordBytes);
  }
  return {copy, tile_step, kWordBytes, kLine};
}

void run_epilogue(const Product& p, const Block& block) {
  if (p.epilogue == nullptr) return;
  const int64_t first = (block.batch * p.m + block.row) * p.n + block.column;
  if (block.columns == p.n) return (*p.epilogue)(first, block.rows * p.n);
  for (int64_t r = 0; r < block.rows; ++r) (*p.epilogue)(first + r * p.n, block.columns);
}

class BlockRun {
 public:
  BlockRun(const Product& product, const Block& block) : p_(product), block_(block) {
    // Sums that will be rounded wait in working memory for the later layers.
    if (p_.k > layer_ && p_.c_dtype != kernels_.sum) {
      sums_step_ = (kernels_.padded(block.columns) + kernels_.lanes) * kernels_.word_bytes;
      sums_ = scratch_bytes(block.rows * sums_step_, Scratch::Outputs);
    }
  }

  void run() const {
    const int64_t panel_bytes =
        kernels_.words(layer_) * kernels_.padded(block_.columns) * kernels_.word_bytes;
    char* scratch = p_.packed ? nullptr : scratch_bytes(panel_bytes);
    const bool in_place = holds_words() && !is_worth_tiling(p_.a.column_step * kernels_.word_bytes);
    const int64_t band =
        in_place ? block_.rows : round_up(ceil_div(block_.rows, ceil_div(block_.rows, kCopiedRows)), height_);
    for (int64_t k = 0; k < p_.k; k += layer_) {
      const int64_t depth = std::min(layer_, p_.k - k);
      if (!p_.packed) pack_layer(scratch, k, depth);
      const char* panels = p_.packed ? p_.packed->panels(k, block_.column) : scratch;
      for (int64_t row = 0; row < block_.rows; row += band) {
        const int64_t rows = std::min(band, block_.rows - row);
        multiply_layer({row, row + rows}, k, depth, rows_of_a(block_.row + row, rows, k, depth), panels);
      }
    }
  }

 private:
  void pack_layer(char* panels, int64_t k, int64_t depth) const {
    if (!p_.decoder)
      return pack_panels(kernels_, panels, p_.b.at(block_.batch, k, block_.column), depth, block_.columns);
    // In strips, so that the decoded values are still in the cache when they are packed.
    const int64_t strip = std::max<int64_t>(kernels_.panel_width, 32);
    for (int64_t column = 0; column < block_.columns; column += strip) {
      const int64_t columns = std::min(strip, block_.columns - column);
      const int64_t first = block_.column + column;
      pack_panels(kernels_, panels + column * kernels_.words(depth) * kernels_.word_bytes,
                  (*p_.decoder)({k, k + depth}, {first, first + columns}), depth, columns);
    }
  }

  bool has_factor_size() const { return element_size(p_.a.dtype) == element_size(kernels_.factor); }

  bool holds_words() const {
    if (kernels_.group == 1) return p_.a.dtype == kernels_.factor;
    return has_factor_size() && p_.a.column_step == 1 && p_.k % kernels_.group == 0;
  }

  // For a transposed A with that step along k. AVX-512's tile is wide enough to wait for one line of A at
  // each k, unless those lines crowd a few sets of L2.
  bool is_worth_tiling(int64_t step_bytes) const {
    return has_transposed_a(p_) && (kernels_.lanes * kernels_.word_bytes <= 32 || step_bytes >= 4096);
  }

  TiledRows rows_of_a(int64_t row, int64_t rows, int64_t k, int64_t depth) const {
    const MatrixRef a = p_.a.at(block_.batch, row, k);
    const int64_t word = kernels_.word_bytes;
    const int64_t words = kernels_.words(depth);
    const int64_t size = element_size(a.dtype);
    TiledRows found{a.data, 0, a.row_step * size, a.column_step * size * kernels_.group};
    if (!holds_words() && a.row_step == 1 && a.column_step != 1 &&
        (kernels_.group == 1 || has_factor_size())) {
      const int64_t width = kernels_.padded(rows) | kernels_.lanes;
      char* copy = scratch_bytes(words * width * word, Scratch::Inputs);
      pack_panel(kernels_, copy, width, a.transposed(), depth, rows);
      found = {copy, 0, word, width * word};
    } else if (!holds_words()) {
      const int64_t pitch = (round_up(words, 16) | 16) * word;
      char* copy = scratch_bytes(rows * pitch, Scratch::Inputs);
      for (int64_t r = 0; depth % kernels_.group != 0 && r < rows; ++r)
        std::memset(copy + r * pitch + (words - 1) * word, 0, word);
      const Dtype dtype = kernels_.group > 1 && has_factor_size() ? a.dtype : kernels_.factor;
      copy_matrix({copy, dtype, pitch / element_size(dtype)}, a, rows, depth);
      found = {copy, 0, pitch, word};
    }
    found.tile_step = height_ * found.row_step;
    if (found.row_step != word || !is_worth_tiling(found.depth_step)) return found;
    char* tiles =
        scratch_bytes(ceil_div(rows, height_) * (words + 2) * kMaxTileRows * word, Scratch::OtherInputs);
    return (word == 4 ? copy_transposed<4> : copy_transposed<8>)(tiles, found, words, rows, height_);
  }

  // Adds the layer [k, k + depth) to those of the block's rows.
  void multiply_layer(Span rows, int64_t k, int64_t depth, const TiledRows& a, const char* panels) const {
    static constexpr int64_t kOneSegment = 0;
    const bool last = k + depth == p_.k;
    char* const c = p_.c_at(block_.batch, block_.row, block_.column);
    const int64_t c_step = p_.n * element_size(p_.c_dtype);
    char* const sums = sums_ ? sums_ : c;
    const int64_t sums_step = sums_ ? sums_step_ : c_step;
    Tile tile;
    tile.a_step = a.depth_step;
    tile.segments = &kOneSegment;
    tile.segment_count = 1;
    tile.segment_length = kernels_.words(depth);
    tile.c_dtype = last ? p_.c_dtype : kernels_.sum;
    if (last && p_.bias) tile.bias = static_cast<const char*>(p_.bias) + block_.column * kernels_.word_bytes;
    if (k > 0) tile.earlier_step = sums_step;
    const char* rows_of_tile = a.first;
    for (int64_t first = rows.begin; first < rows.end; first += height_, rows_of_tile += a.tile_step) {
      const int64_t count = std::min(height_, rows.end - first);
      for (int64_t r = 0; r < count; ++r) {
        tile.a[r] = rows_of_tile + r * a.row_step;
        tile.c[r] = last ? c + (first + r) * c_step : sums + (first + r) * sums_step;
      }
      if (k > 0) tile.earlier = sums + first * sums_step;
      kernels_.run(tile, count, panels, tile.segment_length, block_.columns);
      if (last) run_epilogue(p_, {block_.batch, block_.row + first, count, block_.column, block_.columns});
    }
  }

  const Product& p_;
  const Block& block_;
  const TileKernels& kernels_ = p_.kernels();
  int64_t layer_ = layer_depth(kernels_, p_.k);
  int64_t height_ = kernels_.rows_for(block_.columns);
  char* sums_ = nullptr;
  int64_t sums_step_ = 0;
};

}  // namespace

int64_t layer_depth(const TileKernels& kernels, int64_t k) {
  const int64_t words = kernels.words(k);
  return kernels.group * (words <= kMaxLayerWords ? words : ceil_div(words, ceil_div(words, kMaxLayerWords)));
}

bool has_transposed_a(const Product& product) {
  return product.a.row_step == 1 && product.a.column_step > 48;
}

void multiply_block(const Product& product, const Block& block) {
  if (product.packed != nullptr || !has_few_rows(product)) return BlockRun(product, block).run();
  multiply_unpacked(product, block);
  run_epilogue(product, block);
}

}  // namespace tenon::cpu
