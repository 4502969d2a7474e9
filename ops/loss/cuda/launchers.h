#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/matrix.h"

namespace tenon::cuda {

/// All but `log_probs` is contiguous.
struct ClassTerms {
  Array losses;
  Array weights;
  Array log_probs;
  int64_t row_step;
  int64_t class_step;
  const int64_t* target;
  Array class_weights;
  int64_t rows;
  int64_t classes;
  int64_t ignore_index;
  Fault* fault;
};
void launch_class_terms(const ClassTerms& job);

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

}  // namespace tenon::cuda
