// Products of blocks that are already in the cache. Unlike tile.h's micro-kernel it needs no packed operand,
// so one product's result can be either factor of the next.
#pragma once

#include <cstdint>

#include "lookahead.h"

namespace tenon::cpu {

/// Rows of consecutive floats.
struct Rows {
  float* data = nullptr;
  int64_t pitch = 0;

  float* operator[](int64_t row) const { return data + row * pitch; }
  /// The part from that row and column on.
  Rows from(int64_t row, int64_t column = 0) const { return {(*this)[row] + column, pitch}; }
};

/// C = A B, or C += A B. Each element is one chain of multiply-adds in the order of the depth.
struct BlockProduct {
  Rows c;
  Rows a;
  Rows b;
  int64_t rows;
  /// B is read and C is written up to the next whole SIMD vector.
  int64_t columns;
  int64_t depth;
  /// `a` holds the transpose of A.
  bool transposed = false;
  bool accumulate = false;
  /// Unless null, it advances by a step for each element of C.
  Lookahead* ahead = nullptr;
};

void multiply(const BlockProduct& product);

}  // namespace tenon::cpu
