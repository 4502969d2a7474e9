// Cuts float32 products into tasks, by their shapes alone.

#include <algorithm>

#include "gemm_block.h"
#include "ops/toolkit/cpu/kernel_support.h"
#include "tile.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kWantedTasks = 32;
constexpr int64_t kSharedRows = 48;  // of a task that finds B packed; a multiple of most tiles' height
constexpr int64_t kFewRows = 64;
// In multiply-adds.
constexpr int64_t kLeastTask = 100'000;
constexpr int64_t kLongTask = 4'000'000;

// In multiply-adds. Reading an element of B costs about as much as eight.
int64_t work_of(const Product<float>& p, int64_t rows, int64_t columns) {
  return (rows + 8) * tile_kernels().padded(columns) * p.k;
}

// Each task packs its own operands, so a short job is better off with a few large ones.
int64_t task_work_for(int64_t total) {
  constexpr int64_t kShortJob = 60'000'000;
  constexpr int64_t kMost = 20'000'000;
  return std::clamp(total / (total < kShortJob ? 8 : kWantedTasks), kLeastTask, kMost);
}

// One product's blocks, and its place among the tasks.
struct Cut {
  Cut(const Product<float>& p, int64_t task_work, int64_t first_task) : product(&p), first_task(first_task) {
    const TileKernels& kernels = tile_kernels();
    const auto piece = [](int64_t size, int64_t pieces, int64_t unit) {
      return std::min(size, round_up(ceil_div(size, pieces), unit));
    };
    rows = p.m;
    columns = piece(p.n, ceil_div(p.n, kMaxBlockColumns), kernels.panel_width);
    // Halving the rows packs B twice, and halving the columns reads A twice, which is cheaper unless it is
    // copied.
    const int64_t cost_of_b = has_transposed_a(p) ? 1 : 8;
    const bool streams_b = p.b.column_step == 1 && has_few_rows(p);
    while (work_of(p, rows, columns) > task_work + task_work / 8) {
      // Narrow panels are a little slower, but a few rows gain less from being halved.
      const bool few = rows <= kFewRows;
      const int64_t unit = few ? 2 * kernels.lanes : kernels.panel_width;
      if (columns > (streams_b ? 64 : unit) && (columns * cost_of_b >= rows || few)) {
        columns = piece(columns, 2, unit);
      } else if (!few || (rows > kernels.wide_rows && work_of(p, rows, columns) > kLongTask)) {
        rows = piece(rows, 2, kernels.wide_rows);
      } else {
        break;
      }
    }
    row_blocks = ceil_div(p.m, rows);
    column_blocks = ceil_div(p.n, columns);
    blocks_per_task = std::max<int64_t>(task_work / work_of(p, rows, columns), 1);
  }

  int64_t blocks() const { return product->batch * row_blocks * column_blocks; }
  int64_t end_task() const { return first_task + ceil_div(blocks(), blocks_per_task); }

  void run(int64_t task) const {
    const int64_t first = (task - first_task) * blocks_per_task;
    for (int64_t index = first; index < std::min(first + blocks_per_task, blocks()); ++index) {
      const int64_t row = index / column_blocks % row_blocks * rows;
      const int64_t column = index % column_blocks * columns;
      multiply_block(*product, {index / column_blocks / row_blocks, row, std::min(rows, product->m - row),
                                column, std::min(columns, product->n - column)});
    }
  }

  const Product<float>* product;
  int64_t first_task;
  int64_t rows;
  int64_t columns;
  int64_t row_blocks;
  int64_t column_blocks;
  int64_t blocks_per_task;
};

// For a tall A: all of B is packed first, and then shared by many blocks of rows.
void multiply_sharing_b(const Product<float>& p) {
  const TileKernels& kernels = tile_kernels();
  const Tensor packed = detail::allocate({p.k, kernels.padded(p.n)}, kFloat32);
  const int64_t layer = layer_depth(p.k);
  const int64_t width = round_up(kTaskElements / 2 / layer, kernels.panel_width);
  const int64_t strips = ceil_div(p.n, width);
  parallel_tasks(ceil_div(p.k, layer) * strips, [&](int64_t task) {
    const int64_t k = task / strips * layer;
    const int64_t depth = std::min(layer, p.k - k);
    const int64_t column = task % strips * width;
    pack_panels(kernels, elements(packed) + k * packed.size(1) + column * depth, p.b.at(0, k, column),
                p.b.row_step, p.b.column_step, depth, std::min(width, p.n - column));
  });

  const int64_t columns = round_up(ceil_div(p.n, ceil_div(p.n, kMaxBlockColumns)), kernels.panel_width);
  const int64_t column_blocks = ceil_div(p.n, columns);
  const int64_t rows = p.m * column_blocks >= kSharedRows * kWantedTasks ? kSharedRows : kSharedRows / 4;
  const int64_t grain = kLeastTask / work_of(p, rows, std::min(columns, p.n));
  parallel_for(0, ceil_div(p.m, rows) * column_blocks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      // In C's own order, so that a thread gets the rows that it also gets in the next kernel.
      const int64_t row = task / column_blocks * rows;
      const int64_t column = task % column_blocks * columns;
      multiply_block(p, {0, row, std::min(rows, p.m - row), column, std::min(columns, p.n - column)},
                     elements(packed));
    }
  });
}

// How many pieces of k to multiply apart. A small C over a long k, as a weight's gradient is, would otherwise
// make few tasks, or tasks that all pack the same values.
int64_t pieces_of_k(const Product<float>& p) {
  constexpr int64_t kLeastDepth = 256;
  if (p.batch > 1 || p.k < std::max({2 * kLeastDepth, p.m, p.n}) ||
      (p.m < 128 && p.n >= 64 && p.b.row_step == 1))
    return 1;
  const int64_t blocks = ceil_div(p.m, kMaxBlockColumns) * ceil_div(p.n, kMaxBlockColumns);
  return blocks * 4 > kWantedTasks ? 1 : std::min(p.k / kLeastDepth, kWantedTasks / blocks);
}

void multiply_in_pieces(const Product<float>& p, int64_t count) {
  const int64_t size = p.m * p.n;
  const Tensor partial = detail::allocate({count, size}, kFloat32);
  std::vector<Product<float>> pieces(count, p);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t k = p.k * i / count;
    pieces[i].k = p.k * (i + 1) / count - k;
    pieces[i].a.data = p.a.at(0, 0, k);
    pieces[i].b.data = p.b.at(0, k, 0);
    pieces[i].c = elements(partial) + i * size;
    pieces[i].bias = i == 0 ? p.bias : nullptr;
    pieces[i].epilogue = nullptr;
  }
  grouped_gemm(pieces);
  add_rows(p.c, partial);
  if (p.epilogue)
    parallel_for(0, size, kTaskElements,
                 [&](int64_t begin, int64_t end) { (*p.epilogue)(begin, end - begin); });
}

}  // namespace

void grouped_gemm(ArrayRef<Product<float>> products) {
  int64_t total = 0;
  for (const Product<float>& p : products) total += p.batch * work_of(p, p.m, p.n);
  detail::SmallVector<Cut, 4> cuts;
  int64_t tasks = 0;
  for (const Product<float>& p : products) {
    cuts.push_back(Cut(p, task_work_for(total), tasks));
    tasks = cuts.back().end_task();
  }
  parallel_tasks(tasks, [&](int64_t task) {
    (std::ranges::upper_bound(cuts, task, {}, &Cut::first_task) - 1)->run(task);
  });
}

void tiled_gemm(const Product<float>& product) {
  if (const int64_t pieces = pieces_of_k(product); pieces > 1) return multiply_in_pieces(product, pieces);
  const bool tall = product.batch == 1 && product.m >= 8 * kSharedRows && !has_transposed_a(product);
  tall ? multiply_sharing_b(product) : grouped_gemm(product);
}

}  // namespace tenon::cpu
