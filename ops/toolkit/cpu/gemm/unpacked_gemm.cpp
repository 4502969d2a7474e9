// Products whose A has few rows. Packing B would cost as much as multiplying by it, so B is read in place,
// along whichever of its axes is contiguous.

#include "core/src/cpu/simd.h"
#include "gemm_block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/toolkit/cpu/gemm/unpacked_gemm.cpp"
#include <hwy/foreach_target.h>

#include "arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

constexpr int kDotRows = 3;
constexpr int kDotColumns = 4;

// Vectors run along k, and their lanes are added at the end. Columns past `columns` repeat the last one.
// `Stored` is the type of a word of the operands.
template <class Arithmetic, class Stored, int kRows, int kColumns, class Sum = typename Arithmetic::Sum>
HWY_NOINLINE void dot_tile(const MatrixRef& a, const MatrixRef& b, int64_t words, Sum* c, int64_t c_step,
                           int64_t columns) {
  using P = PackOf<Sum>;
  const int64_t size = element_size(b.dtype);
  const char* b_columns[kColumns];
  P sums[kRows][kColumns];
  HWY_UNROLL(4)
  for (int j = 0; j < kColumns; ++j) {
    b_columns[j] = b.data + std::min<int64_t>(j, columns - 1) * b.column_step * size;
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) sums[r][j] = P(0);
  }
  const char* const a_rows = a.data;
  const int64_t a_step = a.row_step * size;
  const auto words_at = [](const char* row, int64_t k) HWY_ATTR {
    if constexpr (std::is_same_v<Stored, Sum>) {
      return load_words<Sum>(row + k * sizeof(Sum));
    } else {
      return load(reinterpret_cast<const Stored*>(row) + k);
    }
  };
  const auto add_terms = [&](const auto& read) HWY_ATTR {
    P factors[kRows];
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) factors[r] = read(a_rows + r * a_step);
    HWY_UNROLL(4)
    for (int j = 0; j < kColumns; ++j) {
      P column = read(b_columns[j]);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
      asm("" : "+v"(column.raw.raw));  // or the compiler loads it again for each row
#endif
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) sums[r][j] = Arithmetic::multiply_add(factors[r], column, sums[r][j]);
    }
  };
  const int64_t whole = words / P::kLanes * P::kLanes;
  // A model's weights come from memory, which is fastest when it is read in order. Columns that follow each
  // other there are fetched that way, a tile ahead.
  constexpr int64_t kStepBytes = kColumns * P::kLanes * sizeof(Stored);
  const char* ahead = b.data + kColumns * b.column_step * size;
  for (int64_t k = 0; k < whole; k += P::kLanes, ahead += kStepBytes) {
    HWY_UNROLL(4)
    for (int64_t line = 0; kColumns > 1 && line < kStepBytes; line += 64) __builtin_prefetch(ahead + line);
    add_terms([&](const char* row) HWY_ATTR { return words_at(row, k); });
  }
  if (whole < words) {
    const auto counted = hn::FirstN(typename P::Tag(), P::kLanes - (words - whole));
    add_terms([&](const char* row)
                  HWY_ATTR { return select(counted, P(0), words_at(row, words - P::kLanes)); });
  }
  Sum totals[kRows][kColumns];
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int j = 0; j < kColumns; ++j) totals[r][j] = sum_of_lanes(sums[r][j]);
  }
  for (int r = 0; r < kRows; ++r) {
    for (int64_t j = 0; j < columns; ++j) c[r * c_step + j] += totals[r][j];
  }
}

// Both A's rows and B's columns are contiguous, and k is at least one vector.
template <class Arithmetic, class Stored = typename Arithmetic::Sum>
void add_dots(const Product& p, const Block& block, const MatrixRef& sums) {
  using Sum = typename Arithmetic::Sum;
  static constexpr std::array kWide = {dot_tile<Arithmetic, Stored, 1, kDotColumns>,
                                       dot_tile<Arithmetic, Stored, 2, kDotColumns>,
                                       dot_tile<Arithmetic, Stored, 3, kDotColumns>};
  static constexpr std::array kNarrow = {dot_tile<Arithmetic, Stored, 1, 1>,
                                         dot_tile<Arithmetic, Stored, 2, 1>,
                                         dot_tile<Arithmetic, Stored, 3, 1>};
  const auto& tiles = block.columns == 1 ? kNarrow : kWide;
  const int64_t words = p.k * element_size(p.b.dtype) / static_cast<int64_t>(sizeof(Stored));
  for (int64_t column = 0; column < block.columns; column += kDotColumns) {
    for (int64_t row = 0; row < block.rows; row += kDotRows) {
      tiles[std::min<int64_t>(kDotRows, block.rows - row) - 1](
          p.a.at(block.batch, block.row + row, 0), p.b.at(block.batch, 0, block.column + column), words,
          reinterpret_cast<Sum*>(sums.data) + row * sums.row_step + column, sums.row_step,
          std::min<int64_t>(kDotColumns, block.columns - column));
    }
  }
}

}  // namespace

void add_dots_for(const Product& p, const Block& block, const MatrixRef& sums) {
  if (const int64_t group = p.kernels().group; group > 1)
    return (group == 2 ? add_dots<InPairs> : add_dots<InQuads>)(p, block, sums);
  if (p.b.dtype == kBFloat16 && p.k % 2 == 0 && p.k >= 2 * kLanes)
    return add_dots<InWidenedPairs>(p, block, sums);
  if (p.b.dtype == kInt64) return add_dots<Singly<int64_t>>(p, block, sums);
  visit_floating(p.b.dtype, [&]<class T>() { add_dots<Singly<Wide<T>>, T>(p, block, sums); });
}

// B's rows are contiguous. Each row of C gathers four of them at a time.
template <class T>
void add_scaled_rows(const Product& p, const Block& block, const MatrixRef& all_sums) {
  using P = PackFor<T>;
  constexpr int64_t kAtOnce = 4;
  const int64_t step = p.b.row_step;
  const int64_t a_step = p.a.column_step;
  for (int64_t k = 0; k < p.k; k += k + kAtOnce <= p.k ? kAtOnce : 1) {
    const auto* b = reinterpret_cast<const T*>(p.b.at(block.batch, k, block.column).data);
    for (int64_t r = 0; r < block.rows; ++r) {
      const auto* a = reinterpret_cast<const T*>(p.a.at(block.batch, block.row + r, k).data);
      const auto factor = [&](int64_t i) HWY_ATTR { return P(static_cast<Wide<T>>(a[i * a_step])); };
      Wide<T>* sums = reinterpret_cast<Wide<T>*>(all_sums.data) + r * all_sums.row_step;
      if (k + kAtOnce > p.k) {
        for_each_pack<P>(block.columns, [=, f = factor(0)](auto at)
                                            HWY_ATTR { at.store(sums, fma(f, at.load(b), at.load(sums))); });
        continue;
      }
      const P f[kAtOnce] = {factor(0), factor(1), factor(2), factor(3)};
      for_each_pack<P>(block.columns, [=](auto at) HWY_ATTR {
        const P two = fma(f[1], at.load(b + step), f[0] * at.load(b));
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

HWY_EXPORT(add_dots_for);

// Adding up a vector's lanes is a cost for each element of C, and packing one for each element of B.
bool suits_dots(const Product& p) {
  if (p.a.column_step != 1 || p.b.row_step != 1) return false;
  const TileKernels& kernels = p.kernels();
  const int64_t vectors = kernels.words(p.k) / kernels.lanes;
  const bool has_loop =
      kernels.group > 1 ? p.k % kernels.group == 0 : p.b.dtype == kInt64 || is_floating_point(p.b.dtype);
  // With few columns, a tile's lanes would be idle.
  return has_loop && vectors > 0 &&
         (p.m <= std::clamp<int64_t>(vectors / 2, 4, 32) ||
          p.n <= std::min<int64_t>(vectors, kernels.lanes / 4));
}

}  // namespace

bool has_few_rows(const Product& p) {
  return p.a.dtype == p.b.dtype && !p.decoder &&
         (suits_dots(p) || (p.b.column_step == 1 && p.m <= 2 && p.n >= 32 && is_floating_point(p.b.dtype)));
}

void multiply_unpacked(const Product& p, const Block& block) {
  const TileKernels& kernels = p.kernels();
  const MatrixRef c{p.c_at(block.batch, block.row, block.column), p.c_dtype, p.n};
  const int64_t row_bytes = block.columns * kernels.word_bytes;
  const MatrixRef sums = p.c_dtype == kernels.sum
                             ? c
                             : MatrixRef{scratch_bytes(block.rows * row_bytes), kernels.sum, block.columns};
  for (int64_t r = 0; r < block.rows; ++r) {
    p.bias ? std::memcpy(sums.from(r).data,
                         static_cast<const char*>(p.bias) + block.column * kernels.word_bytes, row_bytes)
           : std::memset(sums.from(r).data, 0, row_bytes);
  }
  if (suits_dots(p)) {
    HWY_DYNAMIC_DISPATCH(add_dots_for)(p, block, sums);
  } else {
    visit_floating(p.b.dtype, [&]<class T>() { TENON_FOR_TARGET(add_scaled_rows<T>)(p, block, sums); });
  }
  if (sums.data != c.data) copy_matrix(c, sums, block.rows, block.columns);
}

}  // namespace tenon::cpu
#endif
