#pragma once

#include "arrays.h"

namespace tenon::cuda {

/// Rows without gaps inside them. Row i starts `i * step` elements after the first, at any alignment.
struct Matrix {
  Array array = {};
  int64_t rows = 0;
  int64_t width = 0;
  int64_t step = 0;
};

}  // namespace tenon::cuda
