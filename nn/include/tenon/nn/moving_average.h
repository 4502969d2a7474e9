#pragma once

#include "tenon/nn/module.h"

namespace tenon::nn {

struct MovingAverageOptions {
  /// Whether floating-point buffers are averaged too. Otherwise they are copied, as other buffers always are.
  bool use_buffers = false;
};

/// Sets each parameter of `average` to `decay * average + (1 - decay) * model`, in one pass over memory.
/// A decay of 0 copies. The modules need the same names and shapes, or nothing changes; their dtypes and
/// devices may differ. An average in 16 bits would stop moving, and is an error.
void update_moving_average(Module& average, const Module& model, double decay,
                           const MovingAverageOptions& options = {});

}  // namespace tenon::nn
