#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// A step ends as soon as it reaches any of these limits or tolerances.
struct LBFGSOptions {
  double lr = 1;
  int64_t max_iter = 20;
  /// The maximum number of closure calls in a step; as in PyTorch, the last iteration may make one
  /// more. 0 means `max_iter * 5 / 4`. A step's first line search may make up to 25 extra calls, so
  /// that every step makes progress.
  int64_t max_eval = 0;
  /// `tolerance_grad` applies to the gradient's largest absolute element. `tolerance_change` applies to the
  /// change in the loss, and to the largest change in a parameter.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  /// The number of past iterations to remember. Each one takes twice as much memory as the parameters.
  int64_t history_size = 100;
  /// "strong_wolfe" enables a line search. If empty, each iteration moves by `lr` times the search direction.
  std::string line_search_fn = {};
};

extern template class OptimizerWith<LBFGSOptions>;

/// The L-BFGS quasi-Newton method, for a smooth and deterministic loss. It accepts one parameter group, whose
/// parameters share one dtype and one device.
class LBFGS : public OptimizerWith<LBFGSOptions> {
 public:
  LBFGS(Params params, std::floating_point auto lr) : LBFGS(std::move(params), LBFGSOptions{.lr = lr}) {}
  explicit LBFGS(Params params, const LBFGSOptions& options = {});

  /// Runs up to `max_iter` iterations. `closure` must clear the gradients, compute the loss, call `backward`
  /// on it and return it. Returns the loss from the first call of `closure`.
  Tensor step(const std::function<Tensor()>& closure);
  /// Always throws, because LBFGS needs a closure.
  void step() override;

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  /// One update of all the parameters, and the resulting change in their gradient.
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
