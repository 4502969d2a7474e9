// The built-in optimizers, with PyTorch's options and arithmetic. Except in Muon and Adafactor, a step makes
// one pass over each parameter. Each constructor takes the parameters and either a learning rate or an
// options struct. It can also take parameter groups, whose options override those in the struct.
//
// In the formulas below, g is the gradient, negated if `maximize` is set, plus
// `weight_decay` times the parameter.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "tenon/optim/group_options.h"
#include "tenon/optim/optimizer.h"

namespace tenon::optim {

/// `nesterov` requires a nonzero momentum and zero dampening.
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

/// `betas` are the decay rates of the moving averages of g and of its square. `amsgrad` uses the maximum of
/// the second average so far in the denominator.
struct AdamOptions {
  double lr = 1e-3;
  std::tuple<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
  /// If true, the weight decay is applied as in AdamW.
  bool decoupled_weight_decay = false;

  using InGroup = AdamGroupOptions;
  operator InGroup() const;
};

/// The same options as AdamOptions, but the weight decay is not added to g. Instead, each step first scales
/// the parameter by `1 - lr * weight_decay`.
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

/// The momentum rises from half of the first beta to all of it, and `momentum_decay` says how quickly.
struct NAdamOptions {
  double lr = 2e-3;
  std::tuple<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum_decay = 4e-3;
  bool decoupled_weight_decay = false;
  bool maximize = false;

  using InGroup = NAdamGroupOptions;
  operator InGroup() const;
};

struct RAdamOptions {
  double lr = 1e-3;
  std::tuple<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;
  bool maximize = false;

  using InGroup = RAdamGroupOptions;
  operator InGroup() const;
};

/// Step n moves a parameter by at most `d * min(lr, 1 / sqrt(n))` of its own root mean square, and gives g
/// squared the weight `n^beta2_decay` in its moving average. Weight decay is applied as in AdamW.
struct AdafactorOptions {
  double lr = 1e-2;
  double beta2_decay = -0.8;
  /// The least root mean squares that the gradient and the parameter count as having. If the first is 0, the
  /// epsilon of the state's dtype is used.
  std::tuple<double, double> eps = {0, 1e-3};
  double d = 1;
  double weight_decay = 0;
  bool maximize = false;

  using InGroup = AdafactorGroupOptions;
  operator InGroup() const;
};

/// `alpha` is the decay rate of the moving average of g squared. `centered` subtracts the square of g's
/// moving average from that average.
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

/// After n steps, the learning rate is `lr / (1 + n * lr_decay)`.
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

/// `rho` is the decay rate of the moving averages of the squared gradients and the squared updates.
struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;

  using InGroup = AdadeltaGroupOptions;
  operator InGroup() const;
};

/// The `ns_` options control the Newton-Schulz iteration that orthogonalises the update. Weight decay
/// is applied as in AdamW.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  std::tuple<double, double, double> ns_coefficients = {3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  /// How the learning rate is adjusted for a matrix's shape: "original", or "match_rms_adamw", which suits a
  /// learning rate that was tuned for AdamW.
  std::string adjust_lr_fn = "original";

  using InGroup = MuonGroupOptions;
  operator InGroup() const;
};

extern template class OptimizerWith<SGDOptions>;
extern template class OptimizerWith<AdamOptions>;
extern template class OptimizerWith<AdamWOptions>;
extern template class OptimizerWith<NAdamOptions>;
extern template class OptimizerWith<RAdamOptions>;
extern template class OptimizerWith<AdafactorOptions>;
extern template class OptimizerWith<RMSpropOptions>;
extern template class OptimizerWith<AdagradOptions>;
extern template class OptimizerWith<AdadeltaOptions>;
extern template class OptimizerWith<MuonOptions>;

/// The common base of the built-in optimizers that update each element independently. A step is one operator
/// call for each batch of parameters, in a form that a CUDA graph can capture.
template <class Options>
class ElementwiseOptimizer : public OptimizerWith<Options> {
 public:
  using typename OptimizerWith<Options>::Group;

  ElementwiseOptimizer(Params params, std::floating_point auto lr)
      : ElementwiseOptimizer(std::move(params), Options{.lr = lr}) {}
  explicit ElementwiseOptimizer(Params params, const Options& options = {});
  explicit ElementwiseOptimizer(std::vector<Group> groups, const Options& options = {});
  void step() override;
};

/// Subtracts `lr * g` from each parameter. With momentum it uses a velocity v instead of g, where v starts as
/// g and is then updated to `momentum * v + (1 - dampening) * g`.
class SGD : public ElementwiseOptimizer<SGDOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Subtracts `lr * m / (sqrt(v) + eps)` from each parameter, where m and v are bias-corrected moving averages
/// of g and of its square.
class Adam : public ElementwiseOptimizer<AdamOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Adam with decoupled weight decay, which shrinks the parameters directly instead of through the gradient.
class AdamW : public ElementwiseOptimizer<AdamWOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Adam with Nesterov's momentum.
class NAdam : public ElementwiseOptimizer<NAdamOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Adam with shorter steps while v rests on few gradients, which takes the place of a warm-up.
class RAdam : public ElementwiseOptimizer<RAdamOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Subtracts `lr * g / (sqrt(v) + eps)` from each parameter, where v is a moving average of g squared.
class RMSprop : public ElementwiseOptimizer<RMSpropOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Subtracts `lr * g / (sqrt(s) + eps)` from each parameter, where s is the sum of g squared over all steps.
class Adagrad : public ElementwiseOptimizer<AdagradOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Scales g by the ratio of two running root mean squares: that of the earlier updates, divided by that of g.
class Adadelta : public ElementwiseOptimizer<AdadeltaOptions> {
 public:
  using ElementwiseOptimizer::ElementwiseOptimizer;
};

/// Keeps the moving average of g squared only for each row and column of a matrix, and so needs little
/// memory.
class Adafactor : public OptimizerWith<AdafactorOptions> {
 public:
  Adafactor(Params params, std::floating_point auto lr)
      : Adafactor(std::move(params), AdafactorOptions{.lr = lr}) {}
  explicit Adafactor(Params params, const AdafactorOptions& options = {});
  explicit Adafactor(std::vector<Group> groups, const AdafactorOptions& options = {});
  void step() override;
};

/// Orthogonalises each update. It accepts only matrices, so give the other parameters to another optimizer.
class Muon : public OptimizerWith<MuonOptions> {
 public:
  Muon(Params params, std::floating_point auto lr) : Muon(std::move(params), MuonOptions{.lr = lr}) {}
  explicit Muon(Params params, const MuonOptions& options = {});
  explicit Muon(std::vector<Group> groups, const MuonOptions& options = {});
  void step() override;
};

}  // namespace tenon::optim
