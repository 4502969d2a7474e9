// Factoring and substitution. A small matrix takes plain loops, since calling LAPACK would cost more than its
// arithmetic.
#pragma once

#include <cmath>

#include "by_columns.h"
#include "lapack.h"

namespace tenon::cpu {

inline constexpr int kSmallSide = 10;

/// Replaces `a` by its LU factors, and counts the pivots from 1. Returns whether no pivot's value was 0.
template <class T>
bool factor_lu(ByColumns<T>& a, int* pivots) {
  if (std::max(a.rows, a.columns) > kSmallSide) {
    static const lapack::Routine<T> factor("getrf");
    return factor(a.rows, a.columns, a.data(), a.step, pivots) == 0;
  }
  bool is_regular = true;
  for (int k = 0; k < std::min(a.rows, a.columns); ++k) {
    int best = k;
    for (int row = k + 1; row < a.rows; ++row)
      best = std::abs(a.at(row, k)) > std::abs(a.at(best, k)) ? row : best;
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

/// Replaces `b` by the x of `a x = b`, for one triangle of `a`, whose diagonal holds no 0.
template <class T>
void substitute(ByColumns<T>& a, ByColumns<T>& b, bool upper, bool unit) {
  if (a.rows > kSmallSide || b.columns > 4 * kSmallSide) {
    static const lapack::Routine<T> solve("trtrs");
    solve(upper ? 'U' : 'L', 'N', unit ? 'U' : 'N', a.rows, b.columns, a.data(), a.step, b.data(), b.step);
    return;
  }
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

/// Replaces the lower triangle of `a` by its Cholesky factor. Returns 0, or else the side of the first
/// leading square that is not positive definite.
template <class T>
int factor_cholesky(ByColumns<T>& a) {
  if (a.rows > kSmallSide) {
    static const lapack::Routine<T> factor("potrf");
    return factor('L', a.rows, a.data(), a.step);
  }
  for (int column = 0; column < a.rows; ++column) {
    for (int row = column; row < a.rows; ++row) {
      T rest = a.at(row, column);
      for (int k = 0; k < column; ++k) rest -= a.at(row, k) * a.at(column, k);
      if (row == column && !(rest > 0)) return column + 1;
      a.at(row, column) = row == column ? std::sqrt(rest) : rest / a.at(column, column);
    }
  }
  return 0;
}

}  // namespace tenon::cpu
