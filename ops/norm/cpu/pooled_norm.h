#pragma once

#include "channel_loops.h"
#include "channel_moments.h"
#include "ops/toolkit/cpu/images.h"

namespace tenon::cpu {

/// Batch norm, ReLU and max pooling over squares that do not overlap. Each pass finds the winners again from
/// the norm's input, so neither they nor the norm's output are ever stored.
class PooledNorm {
 public:
  /// `pooled` is the output, or in the backward its gradient.
  PooledNorm(const Images& input, const Images& pooled, int64_t size, const Normalisation& norm);

  void forward() const;
  /// What sum_gradients gives, for each task.
  Partials gradient_sums() const;
  void input_gradient(float* dx, const float* slope, const float* offset) const;

 private:
  /// Calls `body(rows of the pooled images)` for each task.
  void for_rows(const std::function<void(Span)>& body) const;
  /// Where the windows of a pooled row start in the input.
  int64_t input_offset(int64_t row) const {
    return input_.offset(row / pooled_.height, row % pooled_.height * row_.size, 0);
  }
  /// Fills `winners`, and describes them as a block.
  ChannelBlock pick(float* winners, Span rows) const;

  Images input_;
  Images pooled_;
  PoolingRow row_;
  Normalisation norm_;
  int64_t rows_per_task_;
};

}  // namespace tenon::cpu
