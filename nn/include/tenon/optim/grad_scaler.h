#pragma once

#include <map>

#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// The scale is multiplied by `growth_factor` to grow, and by `backoff_factor` to shrink.
struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The scale grows after this many steps in a row with finite gradients.
  int64_t growth_interval = 2000;
  /// If false, nothing is scaled or skipped.
  bool enabled = true;
};

/// Scales the loss so that small gradients do not underflow in float16, and adapts the scale to the largest
/// value at which the gradients stay finite.
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  /// Returns `loss` times the scale. Call backward on the result.
  Tensor scale(const Tensor& loss) const;
  /// Divides the optimizer's gradients by the scale. Call it before code that reads the gradients ahead of
  /// the step, such as gradient clipping. It waits for the device.
  void unscale_(Optimizer& optimizer);
  /// Unscales the gradients if `unscale_` has not been called, and then steps the optimizer unless a gradient
  /// is infinite or NaN. Returns whether the optimizer stepped.
  bool step(Optimizer& optimizer);
  /// Ends an iteration. The scale shrinks if any gradient was not finite, and grows after `growth_interval`
  /// consecutive finite iterations. If `new_scale` is given, it becomes the scale instead.
  void update(std::optional<double> new_scale = std::nullopt);

  /// Returns the current scale, or 1 if the scaler is disabled.
  double get_scale() const { return options_.enabled ? scale_ : 1; }
  bool is_enabled() const { return options_.enabled; }

  /// Returns the state under PyTorch's keys. It is empty if the scaler is disabled.
  StateDict state_dict() const;
  /// Restores the state. On failure, the scaler is unchanged.
  void load_state_dict(const StateDict& state);

 private:
  struct Unscaled {
    bool finite;
    bool stepped = false;
  };

  GradScalerOptions options_;
  float scale_;
  int64_t finite_steps_ = 0;
  /// The optimizers whose gradients have been unscaled since the last update.
  std::map<const Optimizer*, Unscaled> unscaled_;
};

}  // namespace tenon::optim
