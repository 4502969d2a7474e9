#pragma once

#include "tenon/optim/optimizers.h"

namespace tenon::optim {

/// The moving averages of g squared. A matrix, or a batch of them, has the first two, and any other parameter
/// has the third.
struct SquareAverages {
  const Tensor& of_rows;
  const Tensor& of_columns;
  const Tensor& of_elements;
};

/// Gives those three their shapes, as Optimizer::Slots::model_of.
Tensor model_of_square_average(const Tensor& param, size_t slot);

/// Updates one parameter and its averages. It reads no value on the host.
void adafactor_step(const Tensor& param, const Tensor& grad, const SquareAverages& averages, int64_t step,
                    const AdafactorOptions& options);

}  // namespace tenon::optim
