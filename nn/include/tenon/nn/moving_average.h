#pragma once

#include "tenon/nn/module.h"

namespace tenon::nn {

struct MovingAverageOptions {
  /// Whether floating-point buffers are averaged too. If false, they are copied. Other
  /// buffers are always copied.
  bool use_buffers = false;
};

/// Sets each parameter of `average` to `decay * average + (1 - decay) * model`, in one pass over memory. A
/// decay of 0 copies the model. The two modules must have the same names and shapes; otherwise the call
/// throws and changes nothing. Their dtypes and devices may differ, but averaging into a 16-bit tensor is an
/// error, because rounding would lose its small updates.
void update_moving_average(Module& average, const Module& model, double decay,
                           const MovingAverageOptions& options = {});

}  // namespace tenon::nn
