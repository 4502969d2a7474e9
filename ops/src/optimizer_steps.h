// The optimizers' operators. Each updates a list of parameters of one dtype on one device.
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

struct RmspropStep {
  double lr = 0;
  double alpha = 0;
  double eps = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool maximize = false;
};

struct AdagradStep {
  /// Already decayed for this step.
  double lr = 0;
  double eps = 0;
  double weight_decay = 0;
  bool maximize = false;
};

struct AdadeltaStep {
  double lr = 0;
  double rho = 0;
  double eps = 0;
  double weight_decay = 0;
  bool maximize = false;
};

/// The references. An empty list of momenta, of maxima or of RMSprop's means stands for state that the
/// options do not call for.
void sgd_reference(TensorList params, TensorList grads, TensorList momenta, const SgdStep& step);
void adam_reference(TensorList params, TensorList grads, TensorList means, TensorList squares,
                    TensorList maxima, const AdamStep& step);
void rmsprop_reference(TensorList params, TensorList grads, TensorList squares, TensorList momenta,
                       TensorList means, const RmspropStep& step);
void adagrad_reference(TensorList params, TensorList grads, TensorList sums, const AdagradStep& step);
void adadelta_reference(TensorList params, TensorList grads, TensorList squares, TensorList deltas,
                        const AdadeltaStep& step);
/// Moves each average toward its source by `weight` of the way.
void average_reference(TensorList averages, TensorList sources, double weight);

namespace op {

inline constinit Op<decltype(sgd_reference)> sgd_step;
inline constinit Op<decltype(adam_reference)> adam_step;
inline constinit Op<decltype(rmsprop_reference)> rmsprop_step;
inline constinit Op<decltype(adagrad_reference)> adagrad_step;
inline constinit Op<decltype(adadelta_reference)> adadelta_step;
inline constinit Op<decltype(average_reference)> average_step;

}  // namespace op
}  // namespace tenon
