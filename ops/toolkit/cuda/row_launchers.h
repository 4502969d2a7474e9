// The jobs of a language model's kernels over rows, in the manner of launchers.h. Unless they say otherwise,
// they take float32 and the 16-bit floats.
#pragma once

#include "matrix.h"
#include "ops/cuda_backend/runtime.h"

namespace tenon::cuda {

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

/// The arrays are contiguous. There may be no rows, or no classes.
struct CrossEntropy {
  Matrix logits;
  const int64_t* target;
  /// May be null.
  const float* class_weights;
  int64_t ignore_index;
  float smoothing;
  bool reduces;
  bool averages;
  /// Written in the forward, and read in the backward.
  float* statistics;
  float* total_weight;
  Fault* fault;
};
/// Each row's loss and weight go to `losses` and `weights`, and if it `reduces`, the whole loss to `loss`.
void launch_cross_entropy(const CrossEntropy& job, float* losses, float* weights, float* loss);
void launch_cross_entropy_backward(const CrossEntropy& job, const float* grad, const Matrix& out);

struct SwiGlu {
  Matrix gate;
  Matrix up;
  /// The forward's result, or in the backward the gate's gradient.
  Matrix out;
  /// Present in the backward.
  Matrix grad = {};
  Matrix up_grad = {};
};
void launch_swiglu(const SwiGlu& job);

/// The operands of `rows` are the output, the input, and the position.
struct Rotary {
  /// The table's rows are a multiple of this long.
  static constexpr int64_t kTableStep = 8;

  Walk rows;
  Array out;
  Array input;
  int64_t positions;
  int64_t pairs;
  bool interleaved;
  /// Working memory of [positions, 2, table_width], for the cosines and the sines.
  float* table;
  int64_t table_width;
  double base;
  int64_t offset;
  bool inverse;
};
void launch_rotary(const Rotary& job);

}  // namespace tenon::cuda
