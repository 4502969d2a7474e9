// The built-in optimizers, with PyTorch's options and arithmetic. But for Muon's, a step is one pass
// over each parameter. Each takes parameters and a learning rate or one set of options. In place of the
// parameters it takes groups, whose options override those. Below, g is the gradient, negated to `maximize`,
// plus `weight_decay` times the parameter.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "tenon/optim/group_options.h"
#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// `nesterov` needs a momentum and no dampening.
struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;

  using InGroup = SGDGroupOptions;
  operator InGroup() const;
};

/// `betas` are the decays of the two averages. `amsgrad` divides by the largest mean square so far.
struct AdamOptions {
  double lr = 1e-3;
  std::tuple<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
  /// Makes it AdamW.
  bool decoupled_weight_decay = false;

  using InGroup = AdamGroupOptions;
  operator InGroup() const;
};

/// As AdamOptions, but each step first scales the parameter by `1 - lr * weight_decay`.
struct AdamWOptions {
  double lr = 1e-3;
  std::tuple<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;

  using InGroup = AdamWGroupOptions;
  operator InGroup() const;
};

/// `alpha` is the decay of the mean square. `centered` subtracts the squared mean from it.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;

  using InGroup = RMSpropGroupOptions;
  operator InGroup() const;
};

/// After n steps the rate is `lr / (1 + n * lr_decay)`.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;

  using InGroup = AdagradGroupOptions;
  operator InGroup() const;
};

/// `rho` is the decay of both averages.
struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;

  using InGroup = AdadeltaGroupOptions;
  operator InGroup() const;
};

/// `ns_` stands for the Newton-Schulz iteration that orthogonalises. The weights decay as in AdamW.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::tuple<double, double, double> ns_coefficients = {3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  /// Or "match_rms_adamw", which suits a rate that was tuned for AdamW.
  std::string adjust_lr_fn = "original";

  using InGroup = MuonGroupOptions;
  operator InGroup() const;
};

extern template class OptimizerWith<SGDOptions>;
extern template class OptimizerWith<AdamOptions>;
extern template class OptimizerWith<AdamWOptions>;
extern template class OptimizerWith<RMSpropOptions>;
extern template class OptimizerWith<AdagradOptions>;
extern template class OptimizerWith<AdadeltaOptions>;
extern template class OptimizerWith<MuonOptions>;

/// Steps against g, or against a velocity `momentum * v + (1 - dampening) * g` that starts as g.
class SGD : public OptimizerWith<SGDOptions> {
 public:
  SGD(Params params, std::floating_point auto lr) : SGD(std::move(params), SGDOptions{.lr = lr}) {}
  explicit SGD(Params params, const SGDOptions& options = {});
  explicit SGD(std::vector<Group> groups, const SGDOptions& options = {});
  void step() override;
};

/// Steps against `m / (sqrt(v) + eps)`, where m and v are bias-corrected moving averages of g and its square.
class Adam : public OptimizerWith<AdamOptions> {
 public:
  Adam(Params params, std::floating_point auto lr) : Adam(std::move(params), AdamOptions{.lr = lr}) {}
  explicit Adam(Params params, const AdamOptions& options = {});
  explicit Adam(std::vector<Group> groups, const AdamOptions& options = {});
  void step() override;
};

/// Adam that decays the weights themselves, not through the gradient.
class AdamW : public OptimizerWith<AdamWOptions> {
 public:
  AdamW(Params params, std::floating_point auto lr) : AdamW(std::move(params), AdamWOptions{.lr = lr}) {}
  explicit AdamW(Params params, const AdamWOptions& options = {});
  explicit AdamW(std::vector<Group> groups, const AdamWOptions& options = {});
  void step() override;
};

/// Steps against `g / (sqrt(v) + eps)`, where v is a moving average of g squared.
class RMSprop : public OptimizerWith<RMSpropOptions> {
 public:
  RMSprop(Params params, std::floating_point auto lr)
      : RMSprop(std::move(params), RMSpropOptions{.lr = lr}) {}
  explicit RMSprop(Params params, const RMSpropOptions& options = {});
  explicit RMSprop(std::vector<Group> groups, const RMSpropOptions& options = {});
  void step() override;
};

/// Steps against `g / (sqrt(s) + eps)`, where s is the sum of g squared over all steps.
class Adagrad : public OptimizerWith<AdagradOptions> {
 public:
  Adagrad(Params params, std::floating_point auto lr)
      : Adagrad(std::move(params), AdagradOptions{.lr = lr}) {}
  explicit Adagrad(Params params, const AdagradOptions& options = {});
  explicit Adagrad(std::vector<Group> groups, const AdagradOptions& options = {});
  void step() override;
};

/// Scales g by the running root mean square of the earlier updates over that of g.
class Adadelta : public OptimizerWith<AdadeltaOptions> {
 public:
  Adadelta(Params params, std::floating_point auto lr)
      : Adadelta(std::move(params), AdadeltaOptions{.lr = lr}) {}
  explicit Adadelta(Params params, const AdadeltaOptions& options = {});
  explicit Adadelta(std::vector<Group> groups, const AdadeltaOptions& options = {});
  void step() override;
};

/// Orthogonalises each update. It takes matrices alone; give the other parameters to another optimizer.
class Muon : public OptimizerWith<MuonOptions> {
 public:
  Muon(Params params, std::floating_point auto lr) : Muon(std::move(params), MuonOptions{.lr = lr}) {}
  explicit Muon(Params params, const MuonOptions& options = {});
  explicit Muon(std::vector<Group> groups, const MuonOptions& options = {});
  void step() override;
};

}  // namespace tenon::optim
