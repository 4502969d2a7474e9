// The arguments of the optimizers' operators. Each updates a list of parameters of one dtype on one device.
#pragma once

#include <cmath>

#include "builtins.h"

namespace tenon {

struct SgdStep {
  double lr = 0;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
  /// The momentum buffers hold nothing yet, and take the gradient as it is.
  bool first = false;
};

struct AdamStep {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  /// Decay the weights themselves, as AdamW does, and not through the gradient.
  bool decoupled = false;
  bool maximize = false;
  /// Counted from 1.
  int64_t step = 1;

  /// The learning rate over the first moment's bias correction.
  double step_size() const { return lr / (1 - std::pow(beta1, step)); }
  /// The bias correction of the second moment's square root.
  double deviation_correction() const { return 1 / std::sqrt(1 - std::pow(beta2, step)); }
};

/// The references. An empty list of momenta or of maxima means that the optimizer keeps none.
void sgd_reference(TensorList params, TensorList grads, TensorList momenta, const SgdStep& step);
void adam_reference(TensorList params, TensorList grads, TensorList means, TensorList squares,
                    TensorList maxima, const AdamStep& step);

}  // namespace tenon
