// Products whose A has few rows. Packing B would cost as much as multiplying by it, so B is read in place,
// along whichever of its axes is contiguous.

#include "core/src/cpu/simd.h"
#include "gemm_block.h"
#include "tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/unpacked_gemm.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

constexpr int kDotRows = 3;
constexpr int kDotColumns = 4;

// Vectors run along k, and their lanes are added at the end. Columns past `columns` repeat the last one.
template <int kRows>
HWY_NOINLINE void dot_tile(const Product<float>& p, const float* a, const float* b, float* c,
                           const float* bias, int64_t columns) {
  const float* b_columns[kDotColumns];
  Pack sums[kRows][kDotColumns];
  HWY_UNROLL(4)
  for (int j = 0; j < kDotColumns; ++j) {
    b_columns[j] = b + std::min<int64_t>(j, columns - 1) * p.b.column_step;
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) sums[r][j] = Pack(0);
  }
  const int64_t a_step = p.a.row_step;
  const auto add_terms = [&](const auto& read) HWY_ATTR {
    Pack factors[kRows];
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) factors[r] = read(a + r * a_step);
    HWY_UNROLL(4)
    for (int j = 0; j < kDotColumns; ++j) {
      Pack column = read(b_columns[j]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      asm("" : "+v"(column.raw.raw));  // or the compiler loads it again for each row
#endif
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) sums[r][j] = fma(factors[r], column, sums[r][j]);
    }
  };
  const int64_t depth = p.k;
  if (const int64_t odd = depth % kLanes; odd > 0) {
    const Mask wanted = hn::FirstN(Floats(), odd);
    add_terms([&](const float* row) HWY_ATTR { return select(wanted, load(row), Pack(0)); });
  }
  for (int64_t k = depth % kLanes; k < depth; k += kLanes) {
    add_terms([k](const float* row) HWY_ATTR { return load(row + k); });
  }
  float totals[kRows][kDotColumns];
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int j = 0; j < kDotColumns; ++j) totals[r][j] = sum_of_lanes(sums[r][j]);
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t j = 0; j < columns; ++j) c[r * p.n + j] = bias ? totals[r][j] + bias[j] : totals[r][j];
  }
}

}  // namespace

// Both A's rows and B's columns are contiguous, and k is at least one vector.
void multiply_by_dots(const Product<float>& p, const Block& block) {
  static constexpr decltype(&dot_tile<1>) kTiles[kDotRows] = {dot_tile<1>, dot_tile<2>, dot_tile<3>};
  for (int64_t column = block.column; column < block.column + block.columns; column += kDotColumns) {
    const int64_t columns = std::min<int64_t>(kDotColumns, block.column + block.columns - column);
    for (int64_t row = block.row; row < block.row + block.rows; row += kDotRows) {
      kTiles[std::min<int64_t>(kDotRows, block.row + block.rows - row) - 1](
          p, p.a.at(block.batch, row, 0), p.b.at(block.batch, 0, column),
          p.c + (block.batch * p.m + row) * p.n + column, p.bias ? p.bias + column : nullptr, columns);
    }
  }
}

// B's rows are contiguous. Each row of C gathers four of them at a time.
void multiply_by_rows(const Product<float>& p, const Block& block) {
  constexpr int64_t kAtOnce = 4;
  float* const c = p.c + (block.batch * p.m + block.row) * p.n + block.column;
  for (int64_t r = 0; r < block.rows; ++r) {
    for (int64_t j = 0; j < block.columns; ++j) c[r * p.n + j] = p.bias ? p.bias[block.column + j] : 0;
  }
  const int64_t step = p.b.row_step;
  for (int64_t k = 0; k < p.k; k += k + kAtOnce <= p.k ? kAtOnce : 1) {
    const float* b = p.b.at(block.batch, k, block.column);
    for (int64_t r = 0; r < block.rows; ++r) {
      const auto factor = [&](int64_t i)
                              HWY_ATTR { return Pack(*p.a.at(block.batch, block.row + r, k + i)); };
      float* sums = c + r * p.n;
      if (k + kAtOnce > p.k) {
        for_each_pack(block.columns, [=, f = factor(0)](auto at)
                                         HWY_ATTR { at.store(sums, fma(f, at.load(b), at.load(sums))); });
        continue;
      }
      const Pack f[kAtOnce] = {factor(0), factor(1), factor(2), factor(3)};
      for_each_pack(block.columns, [=](auto at) HWY_ATTR {
        const Pack two = fma(f[1], at.load(b + step), f[0] * at.load(b));
        at.store(sums,
                 at.load(sums) + fma(f[3], at.load(b + 3 * step), fma(f[2], at.load(b + 2 * step), two)));
      });
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(multiply_by_dots);
HWY_EXPORT(multiply_by_rows);

// Adding up a vector's lanes is a cost for each element of C, and packing one for each element of B.
bool suits_dots(const Product<float>& p) {
  const int64_t lanes = tile_kernels().lanes;
  return p.a.column_step == 1 && p.b.row_step == 1 && p.k >= lanes &&
         p.m <= std::clamp<int64_t>(p.k / lanes / 2, 4, 32);
}

}  // namespace

bool has_few_rows(const Product<float>& p) {
  return suits_dots(p) || (p.b.column_step == 1 && p.m <= 2 && p.n >= 32);
}

void multiply_unpacked(const Product<float>& p, const Block& block) {
  (suits_dots(p) ? HWY_DYNAMIC_DISPATCH(multiply_by_dots) : HWY_DYNAMIC_DISPATCH(multiply_by_rows))(p, block);
}

}  // namespace tenon::cpu
#endif
