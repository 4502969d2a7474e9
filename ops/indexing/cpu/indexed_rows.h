// Whole rows that move to or from the places that a vector of indices names, as in embeddings and graphs.
#pragma once

#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

enum class RowUpdate : uint8_t { Copy, Add, Max, Min };

/// `count` rows of `width` elements, each paired with the row of `table` that its index names. Both matrices
/// have contiguous rows, and the indices are in range.
struct IndexedRows {
  MatrixRef rows;
  MatrixRef table;
  int64_t table_rows;
  const int64_t* indices;
  int64_t index_step;
  int64_t count;
  int64_t width;
};

/// Copies from the table to the rows.
void read_rows(const IndexedRows& pairs);

/// Updates the table with the rows, in their order. For a copy the dtypes are the same. Otherwise the table's
/// is float32, float64 or int64, and the rows have that or a 16-bit float that widens to it.
void update_rows(const IndexedRows& pairs, RowUpdate update);

}  // namespace tenon::cpu
