// Factoring and substitution, on matrices that are stored by columns. A small matrix takes plain loops, since
// calling LAPACK would cost more than its arithmetic. A large one is halved until LAPACK takes the pieces, so
// that most of its work is in Tenon's products, on all threads.
#pragma once

#include <cmath>

#include "by_columns.h"
#include "lapack.h"
#include "ops/toolkit/cpu/gemm/gemm.h"

namespace tenon::cpu {

inline constexpr int kSmallSide = 10;
/// With a longer side than this, the functions below use the threads, so they must not be called from a task.
inline constexpr int kPieceSide = 96;

/// Where to cut a side, so that the first part fills whole SIMD vectors.
inline int half_of(int side) { return (side / 2 + 15) / 16 * 16; }

template <class T>
void subtract_product(const Submatrix<T>& c, const Submatrix<T>& a, const Submatrix<T>& b) {
  if (c.size() == 0) return;
  // gemm writes rows, so it is given the transposed product.
  ByColumns<T> product(c.rows, c.columns);
  const Epilogue subtract = [&](int64_t first, int64_t count) {
    for (const int64_t end = first + count; first < end;) {
      const int64_t length = std::min(c.rows - first % c.rows, end - first);
      T* const target = &c.at(first % c.rows, first / c.rows);
      std::transform(target, target + length, product.first + first, target, std::minus());
      first += length;
    }
  };
  gemm({.m = c.columns,
        .n = c.rows,
        .k = a.columns,
        .a = b.transposed().ref(),
        .b = a.transposed().ref(),
        .c = product.first,
        .c_dtype = dtype_of<T>,
        .epilogue = &subtract});
}

/// Exchanges each of the first `count` rows with the one that its pivot names, counted from 1.
template <class T>
void exchange_rows(const Submatrix<T>& a, const int* pivots, int count) {
  for (int column = 0; column < a.columns; ++column) {
    for (int row = 0; row < count; ++row) std::swap(a.at(row, column), a.at(pivots[row] - 1, column));
  }
}

template <class T>
void substitute_by_lapack(const Submatrix<T>& a, const Submatrix<T>& b, bool upper, bool unit) {
  static const lapack::Routine<T> solve("trtrs");
  const bool is_turned = a.row_step != 1;
  solve(upper != is_turned ? 'U' : 'L', is_turned ? 'T' : 'N', unit ? 'U' : 'N', a.rows, b.columns, a.first,
        std::max(a.row_step, a.column_step), b.first, b.column_step);
}

template <class T>
void substitute_by_halves(const Submatrix<T>& a, const Submatrix<T>& b, bool upper, bool unit) {
  constexpr int kLeafSide = 48;
  constexpr int kColumnsPerTask = 64;
  if (a.rows <= kLeafSide) {
    return lapack::in_parallel(b.columns, kColumnsPerTask, [&](int64_t begin, int64_t end) {
      substitute_by_lapack(a, b.column_range(static_cast<int>(begin), static_cast<int>(end)), upper, unit);
    });
  }
  const int cut = half_of(a.rows);
  const auto [begin, end] = upper ? std::pair(cut, a.rows) : std::pair(0, cut);
  const auto [later, last] = upper ? std::pair(0, cut) : std::pair(cut, a.rows);
  substitute_by_halves(a.square(begin, end), b.row_range(begin, end), upper, unit);
  subtract_product(b.row_range(later, last), a.row_range(later, last).column_range(begin, end),
                   b.row_range(begin, end));
  substitute_by_halves(a.square(later, last), b.row_range(later, last), upper, unit);
}

/// Replaces `b` by the x of `a x = b`, for one triangle of `a`, whose diagonal holds no 0. `a` may be
/// transposed.
template <class T>
void substitute(const Submatrix<T>& a, const Submatrix<T>& b, bool upper, bool unit) {
  if (a.rows > kPieceSide) return substitute_by_halves(a, b, upper, unit);
  if (a.rows > kSmallSide || b.columns > 4 * kSmallSide) return substitute_by_lapack(a, b, upper, unit);
  for (int done = 0; done < a.rows; ++done) {
    const int row = upper ? a.rows - 1 - done : done;
    const int first = upper ? row + 1 : 0;
    for (int column = 0; column < b.columns; ++column) {
      T rest = b.at(row, column);
      for (int k = first; k < first + done; ++k) rest -= a.at(row, k) * b.at(k, column);
      b.at(row, column) = unit ? rest : rest / a.at(row, row);
    }
  }
}

template <class T>
bool factor_small_lu(const Submatrix<T>& a, int* pivots) {
  bool is_regular = true;
  for (int k = 0; k < std::min(a.rows, a.columns); ++k) {
    int best = k;
    T largest = std::abs(a.at(k, k));
    for (int row = k + 1; row < a.rows; ++row) {
      best = std::abs(a.at(row, k)) > largest ? row : best;
      largest = std::max(largest, std::abs(a.at(row, k)));
    }
    pivots[k] = best + 1;
    for (int column = 0; column < a.columns; ++column) std::swap(a.at(k, column), a.at(best, column));
    const T pivot = a.at(k, k);
    is_regular = is_regular && pivot != 0;
    for (int row = k + 1; row < a.rows && pivot != 0; ++row) {
      const T factor = a.at(row, k) /= pivot;
      for (int column = k + 1; column < a.columns; ++column) a.at(row, column) -= factor * a.at(k, column);
    }
  }
  return is_regular;
}

/// Replaces `a` by its LU factors, and counts the pivots from 1. Returns whether no pivot's value was 0.
template <class T>
bool factor_lu(const Submatrix<T>& a, int* pivots) {
  const int count = std::min(a.rows, a.columns);
  if (std::max(a.rows, a.columns) <= kSmallSide) return factor_small_lu(a, pivots);
  if (count <= kPieceSide) {
    static const lapack::Routine<T> factor("getrf");
    return factor(a.rows, a.columns, a.first, a.column_step, pivots) == 0;
  }
  const int cut = half_of(count);
  const Submatrix<T> left = a.column_range(0, cut);
  const Submatrix<T> right = a.column_range(cut, a.columns);
  const bool is_left_regular = factor_lu(left, pivots);
  exchange_rows(right, pivots, cut);
  substitute_by_halves(a.square(0, cut), right.row_range(0, cut), /*upper*/ false, /*unit*/ true);
  subtract_product(right.row_range(cut, a.rows), left.row_range(cut, a.rows), right.row_range(0, cut));
  const bool is_right_regular = factor_lu(right.row_range(cut, a.rows), pivots + cut);
  exchange_rows(left.row_range(cut, a.rows), pivots + cut, count - cut);
  for (int row = cut; row < count; ++row) pivots[row] += cut;
  return is_left_regular && is_right_regular;
}

/// Replaces the upper triangle of `a` by the U of `a = U' U`, and may overwrite the rest. Returns 0, or else
/// the side of the first leading square that is not positive definite.
template <class T>
int factor_cholesky(const Submatrix<T>& a) {
  if (a.rows > kPieceSide) {
    const int cut = half_of(a.rows);
    if (const int side = factor_cholesky(a.square(0, cut)); side != 0) return side;
    const Submatrix<T> beside = a.row_range(0, cut).column_range(cut, a.rows);
    substitute_by_halves(a.square(0, cut).transposed(), beside, /*upper*/ false, /*unit*/ false);
    subtract_product(a.square(cut, a.rows), beside.transposed(), beside);
    const int side = factor_cholesky(a.square(cut, a.rows));
    return side == 0 ? 0 : cut + side;
  }
  if (a.rows > kSmallSide) {
    static const lapack::Routine<T> factor("potrf");
    return factor('U', a.rows, a.first, a.column_step);
  }
  for (int row = 0; row < a.rows; ++row) {
    for (int column = row; column < a.rows; ++column) {
      T rest = a.at(row, column);
      for (int k = 0; k < row; ++k) rest -= a.at(k, row) * a.at(k, column);
      if (row == column && !(rest > 0)) return row + 1;
      a.at(row, column) = row == column ? std::sqrt(rest) : rest / a.at(row, row);
    }
  }
  return 0;
}

}  // namespace tenon::cpu
