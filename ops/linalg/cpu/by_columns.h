#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// A matrix of its own, as LAPACK takes it. A small one needs no allocation.
template <class T>
struct ByColumns {
  static constexpr int64_t kInline = 64;

  ByColumns(int64_t height, int64_t width)
      : rows(static_cast<int>(height)),
        columns(static_cast<int>(width)),
        step(std::max(rows, 1)),
        values(height * width, 0) {}
  ByColumns(const MatrixRef& from, int64_t height, int64_t width) : ByColumns(height, width) {
    copy(matrix(), from);
  }

  T* data() { return values.data(); }
  T& at(int64_t row, int64_t column) { return data()[column * step + row]; }
  void write_to(const MatrixRef& to) { copy(to, matrix()); }

  int rows;
  int columns;
  int step;
  detail::SmallVector<T, kInline> values;

 private:
  MatrixRef matrix() { return {reinterpret_cast<char*>(data()), dtype_of<T>, 1, step}; }

  void copy(const MatrixRef& to, const MatrixRef& from) const {
    if (std::ssize(values) > kInline || to.dtype != from.dtype) return copy_matrix(to, from, rows, columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        reinterpret_cast<T*>(to.data)[row * to.row_step + column * to.column_step] =
            reinterpret_cast<const T*>(from.data)[row * from.row_step + column * from.column_step];
      }
    }
  }
};

}  // namespace tenon::cpu
