// What each optimizer's operator is told about one step.
#pragma once

#include <cmath>
#include <cstdint>
#include <variant>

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
  /// NAdam and RAdam step along `mean_share * first moment + gradient_share * gradient`.
  double mean_share = 1;
  double gradient_share = 0;
  /// Without this, the step is not divided by the root of the second moment.
  bool adaptive = true;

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

struct AverageStep {
  double weight = 0;
};

using AnyStep = std::variant<SgdStep, AdamStep, RmspropStep, AdagradStep, AdadeltaStep, AverageStep>;

/// `count` elements of one parameter, its gradient and its state, in the order of the operator's arguments.
/// State that the options do not call for is null.
template <class T>
struct StepRowsOf {
  T* param;
  const T* grad;
  T* state[3];
  int64_t count;
};
using StepRows = StepRowsOf<float>;

}  // namespace tenon
