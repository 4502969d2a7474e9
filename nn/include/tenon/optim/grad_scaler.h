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

/// Scales the loss so that small gradients survive float16, and finds the largest scale that they bear.
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  /// The loss times the scale, to call backward on.
  Tensor scale(const Tensor& loss) const;
  /// Divides the optimizer's gradients by the scale, for code that reads them before the step, as clipping
  /// does. It waits for the device.
  void unscale_(Optimizer& optimizer);
  /// Unscales, unless that is done, and takes the optimizer's step unless a gradient was infinite or NaN.
  /// Returns whether it did.
  bool step(Optimizer& optimizer);
  /// Ends an iteration: shrinks the scale if any gradient was not finite, or else may grow it.
  void update(std::optional<double> new_scale = std::nullopt);

  /// 1 if it is not enabled.
  double get_scale() const { return options_.enabled ? scale_ : 1; }
  bool is_enabled() const { return options_.enabled; }

  /// With PyTorch's keys. Empty if it is not enabled.
  StateDict state_dict() const;
  /// On failure nothing has changed.
  void load_state_dict(const StateDict& state);

 private:
  struct Unscaled {
    bool finite;
    bool stepped = false;
  };

  GradScalerOptions options_;
  float scale_;
  int64_t finite_steps_ = 0;
  /// Since the last update.
  std::map<const Optimizer*, Unscaled> unscaled_;
};

}  // namespace tenon::optim
