#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// A step ends at the first of its limits or tolerances that is reached.
struct LBFGSOptions {
  double lr = 1;
  int64_t max_iter = 20;
  /// Calls of the closure in a step; as in PyTorch, the last iteration may make one more. With 0 it is
  /// `max_iter * 5 / 4`. A step's first line search may take up to 25 more, so that every step makes
  /// progress.
  int64_t max_eval = 0;
  /// On the gradient's largest element, and on the change in the loss or in any parameter.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  /// Each remembered iteration takes twice the parameters' memory.
  int64_t history_size = 100;
  /// Empty for moves of `lr` times the direction, or "strong_wolfe".
  std::string line_search_fn = {};
};

extern template class OptimizerWith<LBFGSOptions>;

/// A quasi-Newton method, for a smooth loss that is the same at every call. It takes one group of parameters,
/// of one dtype on one device.
class LBFGS : public OptimizerWith<LBFGSOptions> {
 public:
  LBFGS(Params params, std::floating_point auto lr) : LBFGS(std::move(params), LBFGSOptions{.lr = lr}) {}
  explicit LBFGS(Params params, const LBFGSOptions& options = {});

  /// Up to `max_iter` iterations. `closure` clears the gradients, computes the loss, calls its `backward` and
  /// returns it. The result is the first such loss.
  Tensor step(const std::function<Tensor()>& closure);
  /// Throws, since it needs a closure.
  void step() override;

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  /// One move of all the parameters, and the change that it made in their gradient.
  struct Pair {
    Tensor move;
    Tensor change;
    double curvature;
  };
  struct History {
    std::vector<Pair> pairs;
    /// Undefined before the first iteration.
    Tensor last_move;
    Tensor last_grad;
  };

  void remember(const Tensor& grad, int64_t history_size);
  Tensor direction_at(const Tensor& grad) const;

  History history_;
};

}  // namespace tenon::optim
