// For products of so few rows that their time goes into reading the weights, as in generating text.
#pragma once

#include <algorithm>

#include "matrix.h"
#include "tenon/array_ref.h"

namespace tenon::cuda {

/// Rows, each with the number of the matrix in a stack that multiplies it. The numbers travel with the
/// launch, which saves an upload.
struct FewRows {
  static constexpr int64_t kMost = 64;

  /// `offsets` says where the rows of each matrix start. It is empty if there is only one matrix.
  FewRows(Matrix rows, IntArrayRef offsets) : rows(rows) {
    for (int32_t matrix = 1; matrix + 1 < std::ssize(offsets); ++matrix)
      std::fill(matrices + offsets[matrix], matrices + offsets[matrix + 1], matrix);
  }

  Matrix rows;
  int32_t matrices[kMost] = {};
};

}  // namespace tenon::cuda
