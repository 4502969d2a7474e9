#pragma once

#include <memory>

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// A view of a matrix, or of a part of one, with LAPACK's 32-bit sizes.
template <class T>
struct Submatrix {
  T* first;
  int rows;
  int columns;
  int row_step;
  int column_step;

  T& at(int64_t row, int64_t column) const { return first[row * row_step + column * column_step]; }
  Submatrix row_range(int begin, int end) const {
    return {&at(begin, 0), end - begin, columns, row_step, column_step};
  }
  Submatrix column_range(int begin, int end) const { return transposed().row_range(begin, end).transposed(); }
  Submatrix square(int begin, int end) const { return row_range(begin, end).column_range(begin, end); }
  Submatrix transposed() const { return {first, columns, rows, column_step, row_step}; }
  MatrixRef ref() const { return matrix_at(first, row_step, column_step); }
  int64_t size() const { return int64_t{rows} * columns; }
};

/// A matrix of its own, stored by columns as LAPACK takes it. A small one needs no allocation.
template <class T>
class ByColumns : public Submatrix<T> {
 public:
  /// The elements are not initialised.
  ByColumns(int64_t height, int64_t width)
      : Submatrix<T>{few_, static_cast<int>(height), static_cast<int>(width), 1,
                     std::max(static_cast<int>(height), 1)} {
    if (this->size() <= kFew) return;
    many_ = std::make_unique_for_overwrite<T[]>(this->size());
    this->first = many_.get();
  }
  ByColumns(const MatrixRef& from, int64_t height, int64_t width) : ByColumns(height, width) {
    copy(this->ref(), from);
  }
  ByColumns(const ByColumns&) = delete;
  ByColumns& operator=(const ByColumns&) = delete;

  void write_to(const MatrixRef& to) const { copy(to, this->ref()); }
  void clear() { std::fill_n(this->first, this->size(), 0); }

 private:
  static constexpr int64_t kFew = 100;

  void copy(const MatrixRef& to, const MatrixRef& from) const {
    if (many_ || to.dtype != from.dtype) return copy_matrix(to, from, this->rows, this->columns);
    for (int64_t column = 0; column < this->columns; ++column) {
      for (int64_t row = 0; row < this->rows; ++row) {
        reinterpret_cast<T*>(to.data)[row * to.row_step + column * to.column_step] =
            reinterpret_cast<const T*>(from.data)[row * from.row_step + column * from.column_step];
      }
    }
  }

  T few_[kFew];
  std::unique_ptr<T[]> many_;
};

}  // namespace tenon::cpu
