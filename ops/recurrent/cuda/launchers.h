// One step of all the sequences of a batch. Each matrix has a row for each sequence, as in cell_rows.h.
#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/matrix.h"

namespace tenon::cuda {

struct CellStep {
  Matrix h;
  Matrix kept;
  Matrix of_state;
  Matrix given;
  Matrix before;
  /// If present, takes h in the dtype of the weights, for the next step's product.
  Matrix narrow_h;
  bool is_lstm;
};
void launch_cell_step(const CellStep& job);

struct CellGradientStep {
  Matrix d_given;
  Matrix d_own;
  Matrix d_before;
  Matrix grad;
  Matrix carried;
  Matrix kept;
  Matrix before;
  bool is_lstm;
};
void launch_cell_gradient_step(const CellGradientStep& job);

}  // namespace tenon::cuda
