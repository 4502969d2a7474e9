// Tasks are blocks of C, and k is never split between them, so no result depends on the thread count.

#include "gemm.h"
#include "kernel_support.h"
#include "tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMaxDepth = 256;          // of a block of k: a tile's rows of A stay in L1
constexpr int64_t kBlockColumns = 256;      // with kMaxDepth, a block of B stays in L2
constexpr int64_t kBlockRows = 48;          // a multiple of each tile's height
constexpr int64_t kFewRows = 128;           // up to here, a task takes all rows
constexpr int64_t kTaskProducts = 100'000;  // multiply-adds worth handing to another thread

class TiledGemm {
 public:
  explicit TiledGemm(const Product<float>& product)
      : p_(product),
        depth_(ceil_div(p_.k, ceil_div(p_.k, kMaxDepth))),
        transposed_a_(p_.a.row_step == 1 && p_.a.column_step > kBlockRows) {}

  // Each task packs its own columns of B just before it uses them, for all the rows.
  void run_by_columns() const {
    const int64_t wanted = ceil_div(kTaskProducts, p_.m * p_.k);
    const int64_t width = std::min(round_up(wanted, kernels_.panel_width), kBlockColumns);
    const int64_t blocks = ceil_div(p_.n, width);
    parallel_for(0, p_.batch * blocks, wanted / std::min(width, p_.n), [&](int64_t begin, int64_t end) {
      float* panels = task_scratch(depth_ * width);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % blocks * width;
        Block block{task / blocks, 0, p_.m, column, std::min(width, p_.n - column), 0, 0};
        while (next_depth(block)) {
          pack_b(panels, block);
          multiply(block, p_.a.at(block.batch, 0, block.k), p_.a.row_step, p_.a.column_step, panels);
        }
      }
    });
  }

  // All of B is packed first, and then shared by many blocks of rows.
  void run_by_rows() const {
    const int64_t padded_n = kernels_.padded(p_.n);
    const int64_t b_count = p_.b.batch_step == 0 ? 1 : p_.batch;
    const Tensor packed = detail::allocate({b_count, p_.k, padded_n}, kFloat32);
    const auto panels_of = [&](const Block& block) {
      return elements(packed) + (block.batch % b_count * p_.k + block.k) * padded_n +
             block.column * block.depth;
    };

    const int64_t width = kernels_.panel_width;
    const int64_t panels = ceil_div(p_.n, width);
    const int64_t layers = ceil_div(p_.k, depth_);
    parallel_for(
        0, b_count * layers * panels, kTaskElements / (depth_ * width), [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t column = task % panels * width;
            Block block{task / panels / layers,          0, 0, column, std::min(width, p_.n - column),
                        task / panels % layers * depth_, 0};
            next_depth(block);
            pack_b(panels_of(block), block);
          }
        });

    const int64_t row_blocks = ceil_div(p_.m, kBlockRows);
    const int64_t column_blocks = ceil_div(p_.n, kBlockColumns);
    const int64_t grain = kTaskProducts / (std::min(p_.m, kBlockRows) * std::min(p_.n, kBlockColumns) * p_.k);
    parallel_for(0, p_.batch * column_blocks * row_blocks, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        // In C's own order, so that a thread gets the rows that it also gets in the next kernel.
        const int64_t row = task / column_blocks % row_blocks * kBlockRows;
        const int64_t column = task % column_blocks * kBlockColumns;
        Block block{task / row_blocks / column_blocks,
                    row,
                    std::min(kBlockRows, p_.m - row),
                    column,
                    std::min(kBlockColumns, p_.n - column),
                    0,
                    0};
        while (next_depth(block)) multiply_rows(block, panels_of(block));
      }
    });
  }

  bool has_few_rows() const { return p_.m <= kFewRows && !transposed_a_; }

 private:
  struct Block {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    int64_t k;
    int64_t depth;
  };

  // Moves on along k. False at the end.
  bool next_depth(Block& block) const {
    block.k += block.depth;
    block.depth = std::min(depth_, p_.k - block.k);
    return block.depth > 0;
  }

  void pack_b(float* panels, const Block& block) const {
    pack_panels(kernels_, panels, p_.b.at(block.batch, block.k, block.column), p_.b.row_step,
                p_.b.column_step, block.depth, block.columns);
  }

  // Read in place, a transposed A would touch a new page at every k, so its block is copied first.
  void multiply_rows(const Block& block, const float* panels) const {
    const float* a = p_.a.at(block.batch, block.row, block.k);
    if (!transposed_a_) return multiply(block, a, p_.a.row_step, p_.a.column_step, panels);
    float* copy = task_scratch(depth_ * kBlockRows);
    pack_panel(copy, kBlockRows, a, p_.a.column_step, 1, block.depth, block.rows);
    multiply(block, copy, 1, kBlockRows, panels);
  }

  void multiply(const Block& block, const float* a, int64_t row_step, int64_t depth_step,
                const float* panels) const {
    static constexpr int64_t kOneSegment = 0;
    Tile tile;
    tile.a_step = depth_step;
    tile.segments = &kOneSegment;
    tile.segment_count = 1;
    tile.segment_length = block.depth;
    tile.bias = block.k + block.depth == p_.k ? p_.bias : nullptr;
    tile.accumulate = block.k > 0;
    float* c = p_.c + (block.batch * p_.m + block.row) * p_.n;
    const int64_t height = kernels_.rows_for(block.columns);
    for (int64_t first = 0; first < block.rows; first += height) {
      const int64_t rows = std::min(height, block.rows - first);
      for (int64_t r = 0; r < rows; ++r) {
        tile.a[r] = a + (first + r) * row_step;
        tile.c[r] = c + (first + r) * p_.n;
      }
      kernels_.run(tile, rows, panels, block.depth, block.column, block.column + block.columns);
    }
  }

  const TileKernels& kernels_ = tile_kernels();
  const Product<float>& p_;
  int64_t depth_;  // equal blocks of k, so that none is a sliver
  bool transposed_a_;
};

}  // namespace

void tiled_gemm(const Product<float>& product) {
  const TiledGemm gemm(product);
  gemm.has_few_rows() ? gemm.run_by_columns() : gemm.run_by_rows();
}

}  // namespace tenon::cpu
