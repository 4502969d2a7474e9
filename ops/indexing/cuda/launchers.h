#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/matrix.h"

namespace tenon::cuda {

/// The operands of `walk` are the output, the source without its indexed dimension, and the index.
struct Gather {
  Walk walk;
  Array out;
  Array source;
  Array index;
  int64_t limit;
  int64_t step;
  Fault* fault;
};
void launch_gather(const Gather& job);

/// The operands of `lines` are the source, the target, the index and the order that sorts each line's index.
struct Scatter {
  enum Kind : uint8_t { Overwrite, Add, Maximum, Minimum };
  Kind kind;
  Lines lines;
  Array source;
  Array target;
  Array index;
  /// Null for lines of one element, and for sums of int64.
  const int64_t* order;
  int64_t limit;
  Fault* fault;
};
void launch_scatter(const Scatter& job);

/// Row i of `out` becomes the row of `source` that element `i * index_step` of `index` names. Any dtype.
struct RowGather {
  Matrix out;
  Matrix source;
  Array index;
  int64_t index_step;
  Fault* fault;
};
void launch_row_gather(const RowGather& job);

/// Row `sorted[i]` of `table` becomes the sum of the rows `order[i]` of `terms`. It takes float64 too.
struct EmbeddingGrad {
  /// One warp adds up at most this many terms.
  static constexpr int64_t kSegment = 64;

  Matrix table;
  Matrix terms;
  /// Working memory of the widened dtype, with a row for each segment of the terms.
  Matrix partial_sums;
  const int64_t* sorted;
  const int64_t* order;
  int64_t padding_row;
  bool averages;
  Fault* fault;
};
void launch_embedding_grad(const EmbeddingGrad& job);

}  // namespace tenon::cuda
