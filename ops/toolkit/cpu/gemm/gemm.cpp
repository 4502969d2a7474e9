// Cuts products into tasks, by their shapes alone.

#include <algorithm>

#include "gemm_block.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kWantedTasks = 32;
constexpr int64_t kSharedRows = 48;  // of a task that finds B packed; a multiple of most tiles' height
constexpr int64_t kFewRows = 64;
// In multiply-adds of float32.
constexpr int64_t kLeastTask = 100'000;
constexpr int64_t kLongTask = 4'000'000;

// In multiply-adds of float32. Reading an element of B costs about as much as eight.
int64_t work_of(const Product& p, int64_t rows, int64_t columns) {
  const TileKernels& kernels = p.kernels();
  return (rows + 8) * kernels.padded(columns) * kernels.words(p.k) * kernels.word_bytes / 4;
}

// Each task packs its own operands, so a short job is better off with a few large ones.
int64_t task_work_for(int64_t total) {
  constexpr int64_t kShortJob = 60'000'000;
  constexpr int64_t kMost = 20'000'000;
  return std::clamp(total / (total < kShortJob ? 8 : kWantedTasks), kLeastTask, kMost);
}

int64_t piece_of(int64_t size, int64_t pieces, int64_t unit) {
  return std::min(size, round_up(ceil_div(size, pieces), unit));
}

// One product's blocks, and its place among the tasks.
struct Cut {
  Cut(const Product& p, int64_t task_work, int64_t first_task) : product(&p), first_task(first_task) {
    const TileKernels& kernels = p.kernels();
    // B's rows stream from memory fastest in long runs, and the sums of a few rows of C stay in L1.
    const bool streams_b = p.b.column_step == 1 && has_few_rows(p);
    rows = p.m;
    columns =
        piece_of(p.n, ceil_div(p.n, most_block_columns(kernels) * (streams_b ? 16 : 1)), kernels.panel_width);
    // Halving the rows packs B twice, and halving the columns reads A twice, which is cheaper unless it is
    // copied.
    const int64_t cost_of_b = has_transposed_a(p) ? 1 : 8;
    while (work_of(p, rows, columns) > task_work + task_work / 8) {
      // Narrow panels are a little slower, but a few rows gain less from being halved.
      const bool few = rows <= kFewRows;
      const int64_t unit = few ? 2 * kernels.lanes : kernels.panel_width;
      if (columns > (streams_b ? 64 : unit) && (columns * cost_of_b >= rows || few)) {
        columns = piece_of(columns, 2, unit);
      } else if (!few || (rows > kernels.wide_rows && work_of(p, rows, columns) > kLongTask)) {
        rows = piece_of(rows, 2, kernels.wide_rows);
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

  const Product* product;
  int64_t first_task;
  int64_t rows;
  int64_t columns;
  int64_t row_blocks;
  int64_t column_blocks;
  int64_t blocks_per_task;
};

// Many blocks of rows share the panels of B.
void multiply_by_packed(const Product& p) {
  const TileKernels& kernels = p.kernels();
  // A few rows go by single panels, so that a thread keeps its part of B in its cache from call to call.
  const bool few = p.m <= 2 * kSharedRows;
  const int64_t widest = few ? kernels.panel_width : most_block_columns(kernels);
  const int64_t columns = round_up(ceil_div(p.n, ceil_div(p.n, widest)), kernels.panel_width);
  const int64_t column_blocks = ceil_div(p.n, columns);
  // Each block of rows reads B again, which counts once B has outgrown L2.
  const bool is_large = kernels.words(p.k) * p.n * kernels.word_bytes > 512 << 10;
  int64_t rows = few ? p.m : kSharedRows * (is_large ? 4 : 1);
  while (!few && rows > kSharedRows / 4 && p.m * column_blocks < rows * kWantedTasks) rows /= 2;
  rows = piece_of(p.m, ceil_div(p.m, rows), kernels.wide_rows);
  const int64_t grain = kLeastTask / work_of(p, rows, std::min(columns, p.n));
  parallel_for(0, ceil_div(p.m, rows) * column_blocks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      // In C's own order, so that a thread gets the rows that it also gets in the next kernel.
      const int64_t row = task / column_blocks * rows;
      const int64_t column = task % column_blocks * columns;
      multiply_block(p, {0, row, std::min(rows, p.m - row), column, std::min(columns, p.n - column)});
    }
  });
}

// How many pieces of k to multiply apart. A small C over a long k, as a weight's gradient is, would otherwise
// make few tasks, or tasks that all pack the same values. So would a row or two times rows that are read in
// place.
int64_t pieces_of_k(const Product& p) {
  constexpr int64_t kLeastWords = 256;
  const int64_t words = p.kernels().words(p.k);
  if (p.batch > 1 || words < 2 * kLeastWords) return 1;
  if (p.b.column_step == 1 && p.b.row_step != 1 && has_few_rows(p))
    return std::min(words / (kLeastWords / 4), kWantedTasks);
  if (p.k < std::max(p.m, p.n) || (p.m < 128 && p.n >= 64 && p.b.row_step == 1)) return 1;
  const int64_t side = most_block_columns(p.kernels());
  const int64_t blocks = ceil_div(p.m, side) * ceil_div(p.n, side);
  return blocks * 4 > kWantedTasks ? 1 : std::min(words / kLeastWords, kWantedTasks / blocks);
}

void multiply_in_pieces(const Product& p, int64_t count) {
  const TileKernels& kernels = p.kernels();
  const int64_t size = p.m * p.n;
  const Tensor partial = detail::allocate({count, size}, kernels.sum);
  const auto start_of = [&](int64_t piece) {
    return std::min(kernels.words(p.k) * piece / count * kernels.group, p.k);
  };
  std::vector<Product> pieces(count, p);
  for (int64_t i = 0; i < count; ++i) {
    pieces[i].k = start_of(i + 1) - start_of(i);
    pieces[i].a = p.a.from(0, start_of(i));
    pieces[i].b = p.b.from(start_of(i));
    pieces[i].c = elements<char>(partial) + i * size * kernels.word_bytes;
    pieces[i].c_dtype = kernels.sum;
    pieces[i].bias = i == 0 ? p.bias : nullptr;
    pieces[i].epilogue = nullptr;
  }
  grouped_gemm(pieces);
  add_rows(p.c, p.c_dtype, partial);
  if (p.epilogue)
    parallel_for(0, size, kTaskElements,
                 [&](int64_t begin, int64_t end) { (*p.epilogue)(begin, end - begin); });
}

}  // namespace

PackedMatrix::PackedMatrix(const MatrixRef& b, int64_t k, int64_t n)
    : kernels_(tile_kernels(b.dtype)),
      k_(k),
      padded_columns_(kernels_.padded(n)),
      words_(detail::allocate({kernels_.words(k), padded_columns_}, kernels_.sum)) {
  const int64_t layer = layer_depth(kernels_, k);
  const int64_t width = round_up(kTaskElements / 2 / kernels_.words(layer), kernels_.panel_width);
  const int64_t strips = ceil_div(n, width);
  parallel_tasks(ceil_div(k, layer) * strips, [&](int64_t task) {
    const int64_t row = task / strips * layer;
    const int64_t column = task % strips * width;
    pack_panels(kernels_, const_cast<char*>(panels(row, column)), b.from(row, column),
                std::min(layer, k - row), std::min(width, n - column));
  });
}

const char* PackedMatrix::panels(int64_t k, int64_t column) const {
  const int64_t words = kernels_.words(std::min(layer_depth(kernels_, k_), k_ - k));
  return elements<char>(words_) +
         (kernels_.words(k) * padded_columns_ + column * words) * kernels_.word_bytes;
}

void grouped_gemm(ArrayRef<Product> products) {
  int64_t total = 0;
  for (const Product& p : products) total += p.batch * work_of(p, p.m, p.n);
  detail::SmallVector<Cut, 4> cuts;
  int64_t tasks = 0;
  for (const Product& p : products) {
    cuts.push_back(Cut(p, task_work_for(total), tasks));
    tasks = cuts.back().end_task();
  }
  parallel_tasks(tasks, [&](int64_t task) {
    (std::ranges::upper_bound(cuts, task, {}, &Cut::first_task) - 1)->run(task);
  });
}

void gemm(const Product& product) {
  if (product.packed != nullptr) return multiply_by_packed(product);
  if (const int64_t pieces = pieces_of_k(product); pieces > 1) return multiply_in_pieces(product, pieces);
  const bool tall = product.batch == 1 && product.m >= 8 * kSharedRows && !has_transposed_a(product);
  if (!tall || has_few_rows(product)) return grouped_gemm(product);
  const PackedMatrix packed(product.b, product.k, product.n);
  Product shared = product;
  shared.packed = &packed;
  multiply_by_packed(shared);
}

}  // namespace tenon::cpu
