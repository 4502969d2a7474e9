#include "tenon/optim/optimizers.h"

#include "adafactor_step.h"
#include "core/src/device/capture.h"
#include "muon_step.h"
#include "nn/src/distributed/state_shard.h"
#include "ops/optimizer/live_step.h"
#include "ops/optimizer/ops.h"
#include "tenon/grad_mode.h"

namespace tenon::optim {
// Inline, since OptimizerWith finds some of these through the options' namespace.
inline namespace {

// An optimizer's options, or those of one of its groups.
template <class T, class Options>
concept Of = std::same_as<T, Options> || std::same_as<T, typename Options::InGroup>;

void check_not_negative(const char* name, double value) {
  TENON_CHECK(value >= 0, "{} must not be negative, got {}", name, value);
}

void validate(const SGDOptions& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("momentum", options.momentum);
  TENON_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
              "nesterov needs a positive momentum and a dampening of 0, got {} and {}", options.momentum,
              options.dampening);
}

void visit_options(Of<SGDOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("momentum", options.momentum);
  member("dampening", options.dampening);
  member("weight_decay", options.weight_decay);
  member("nesterov", options.nesterov);
  member("maximize", options.maximize);
}

template <class Options>
concept OfAdam = requires(Options options) { options.betas; };

void validate(const OfAdam auto& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  const auto [beta1, beta2] = options.betas;
  check_not_negative("eps", options.eps);
  if constexpr (requires { options.momentum_decay; })
    check_not_negative("momentum_decay", options.momentum_decay);
  TENON_CHECK(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
              "the betas must be in [0, 1), got {} and {}", beta1, beta2);
}

void visit_options(OfAdam auto& options, const auto& member) {
  member("lr", options.lr);
  member("betas.0", std::get<0>(options.betas));
  member("betas.1", std::get<1>(options.betas));
  member("eps", options.eps);
  member("weight_decay", options.weight_decay);
  if constexpr (requires { options.amsgrad; }) member("amsgrad", options.amsgrad);
  if constexpr (requires { options.momentum_decay; }) member("momentum_decay", options.momentum_decay);
  member("maximize", options.maximize);
  if constexpr (requires { options.decoupled_weight_decay; }) {
    member("decoupled_weight_decay", options.decoupled_weight_decay);
  }
}

void validate(const RMSpropOptions& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("alpha", options.alpha);
  check_not_negative("eps", options.eps);
  check_not_negative("momentum", options.momentum);
}

void visit_options(Of<RMSpropOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("alpha", options.alpha);
  member("eps", options.eps);
  member("weight_decay", options.weight_decay);
  member("momentum", options.momentum);
  member("centered", options.centered);
  member("maximize", options.maximize);
}

void validate(const AdagradOptions& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("lr_decay", options.lr_decay);
  check_not_negative("initial_accumulator_value", options.initial_accumulator_value);
  check_not_negative("eps", options.eps);
}

void visit_options(Of<AdagradOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("lr_decay", options.lr_decay);
  member("weight_decay", options.weight_decay);
  member("initial_accumulator_value", options.initial_accumulator_value);
  member("eps", options.eps);
  member("maximize", options.maximize);
}

void validate(const AdadeltaOptions& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("eps", options.eps);
  TENON_CHECK(options.rho >= 0 && options.rho <= 1, "rho must be from 0 to 1, got {}", options.rho);
}

void visit_options(Of<AdadeltaOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("rho", options.rho);
  member("eps", options.eps);
  member("weight_decay", options.weight_decay);
  member("maximize", options.maximize);
}

void validate(const AdafactorOptions& options, TensorList /*params*/) {
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("eps", std::get<0>(options.eps));
  check_not_negative("eps", std::get<1>(options.eps));
  TENON_CHECK(options.beta2_decay <= 0, "beta2_decay must not be positive, got {}", options.beta2_decay);
  TENON_CHECK(options.d >= 1, "d must be at least 1, got {}", options.d);
}

void visit_options(Of<AdafactorOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("beta2_decay", options.beta2_decay);
  member("eps.0", std::get<0>(options.eps));
  member("eps.1", std::get<1>(options.eps));
  member("d", options.d);
  member("weight_decay", options.weight_decay);
  member("maximize", options.maximize);
}

void validate(const MuonOptions& options, TensorList params) {
  for (const Tensor& param : params) {
    TENON_CHECK(param.dim() == 2,
                "this optimizer takes only matrices, but a parameter has shape {}; give such parameters to "
                "another optimizer, such as AdamW",
                param.sizes());
  }
  check_not_negative("weight_decay", options.weight_decay);
  check_not_negative("momentum", options.momentum);
  TENON_CHECK(options.ns_steps >= 0 && options.ns_steps < 100, "ns_steps must be from 0 to 99, got {}",
              options.ns_steps);
  TENON_CHECK(options.adjust_lr_fn == "original" || options.adjust_lr_fn == "match_rms_adamw",
              "adjust_lr_fn must be 'original' or 'match_rms_adamw', got '{}'", options.adjust_lr_fn);
}

void visit_options(Of<MuonOptions> auto& options, const auto& member) {
  member("lr", options.lr);
  member("weight_decay", options.weight_decay);
  member("momentum", options.momentum);
  member("nesterov", options.nesterov);
  member("ns_coefficients.0", std::get<0>(options.ns_coefficients));
  member("ns_coefficients.1", std::get<1>(options.ns_coefficients));
  member("ns_coefficients.2", std::get<2>(options.ns_coefficients));
  member("eps", options.eps);
  member("ns_steps", options.ns_steps);
  member("adjust_lr_fn", options.adjust_lr_fn);
}

template <class Options>
typename Options::InGroup in_group(Options options) {
  std::vector<const void*> values;
  visit_options(options, [&](const char* /*name*/, const auto& value) { values.push_back(&value); });
  typename Options::InGroup given;
  auto next = values.begin();
  visit_options(given, [&]<class T>(const char* /*name*/, std::optional<T>& option) {
    option = *static_cast<const T*>(*next++);
  });
  return given;
}

struct Kind {
  const char* name;
  std::vector<const char*> slots;
  size_t required_slots;
};

Kind kind_of(const SGDOptions& /*o*/) { return {"SGD", {"momentum_buffer"}, 1}; }
Kind kind_of(const AdamOptions& /*o*/) { return {"Adam", {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}, 2}; }
Kind kind_of(const AdamWOptions& /*o*/) { return {"AdamW", {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}, 2}; }
Kind kind_of(const NAdamOptions& /*o*/) { return {"NAdam", {"exp_avg", "exp_avg_sq"}, 2}; }
Kind kind_of(const RAdamOptions& /*o*/) { return {"RAdam", {"exp_avg", "exp_avg_sq"}, 2}; }
Kind kind_of(const RMSpropOptions& /*o*/) {
  return {"RMSprop", {"square_avg", "momentum_buffer", "grad_avg"}, 1};
}
Kind kind_of(const AdagradOptions& /*o*/) { return {"Adagrad", {"sum"}, 1}; }
Kind kind_of(const AdadeltaOptions& /*o*/) { return {"Adadelta", {"square_avg", "acc_delta"}, 2}; }

// Each elementwise optimizer also says which slots it uses, what its operator is told, and how that is
// called.

std::array<bool, 1> slots_used(const SGDOptions& o) { return {o.momentum != 0}; }
SgdStep step_of(const SGDOptions& o, int64_t step) {
  return {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov, o.maximize, step == 1};
}
void update(const auto& batch, const SgdStep& step) {
  op::sgd_step(batch.params, batch.grads, batch.slots[0], step);
}

auto slots_used(const OfAdam auto& o) {
  if constexpr (requires { o.amsgrad; }) {
    return std::array{true, true, o.amsgrad};
  } else {
    return std::array{true, true};
  }
}
AdamStep adam_step_of(const OfAdam auto& o, int64_t step) {
  bool decoupled = true;
  if constexpr (requires { o.decoupled_weight_decay; }) decoupled = o.decoupled_weight_decay;
  return {o.lr, std::get<0>(o.betas), std::get<1>(o.betas), o.eps, o.weight_decay, decoupled, o.maximize,
          step};
}
AdamStep step_of(const OfAdam auto& o, int64_t step) { return adam_step_of(o, step); }
AdamStep step_of(const NAdamOptions& o, int64_t step) {
  AdamStep adam = adam_step_of(o, step);
  const auto momentum_at = [&](int64_t n) {
    return adam.beta1 * (1 - std::pow(0.96, static_cast<double>(n) * o.momentum_decay) / 2);
  };
  // The product of the momenta so far needs no state, since it soon becomes too small to matter beside 1.
  double product = 1;
  for (int64_t n = 1; n <= step && product > 1e-17; ++n) product *= momentum_at(n);
  const double adams_correction = 1 - std::pow(adam.beta1, step);
  adam.mean_share = adams_correction * momentum_at(step + 1) / (1 - product * momentum_at(step + 1));
  adam.gradient_share = adams_correction * (1 - momentum_at(step)) / (1 - product);
  return adam;
}
AdamStep step_of(const RAdamOptions& o, int64_t step) {
  AdamStep adam = adam_step_of(o, step);
  // The lengths of the plain averages that the second moment resembles, in the limit and so far.
  const double limit = 2 / (1 - adam.beta2) - 1;
  const double remains = std::pow(adam.beta2, step);
  const double length = limit - 2 * static_cast<double>(step) * remains / (1 - remains);
  adam.adaptive = length > 5;
  if (adam.adaptive)
    adam.mean_share = std::sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length));
  // RAdam adds eps before the bias correction.
  adam.eps *= adam.deviation_correction();
  return adam;
}
void update(const auto& batch, const AdamStep& step) {
  // The last slot is always that of the float32 copy.
  const TensorList maxima = batch.slots.size() > 3 ? TensorList(batch.slots[2]) : TensorList();
  op::adam_step(batch.params, batch.grads, batch.slots[0], batch.slots[1], maxima, step);
}

std::array<bool, 3> slots_used(const RMSpropOptions& o) { return {true, o.momentum > 0, o.centered}; }
RmspropStep step_of(const RMSpropOptions& o, int64_t /*step*/) {
  return {o.lr, o.alpha, o.eps, o.weight_decay, o.momentum, o.maximize};
}
void update(const auto& batch, const RmspropStep& step) {
  op::rmsprop_step(batch.params, batch.grads, batch.slots[0], batch.slots[1], batch.slots[2], step);
}

std::array<bool, 1> slots_used(const AdagradOptions& /*o*/) { return {true}; }
AdagradStep step_of(const AdagradOptions& o, int64_t step) {
  return {o.lr / (1 + static_cast<double>(step - 1) * o.lr_decay), o.eps, o.weight_decay, o.maximize};
}
void update(const auto& batch, const AdagradStep& step) {
  op::adagrad_step(batch.params, batch.grads, batch.slots[0], step);
}

std::array<bool, 2> slots_used(const AdadeltaOptions& /*o*/) { return {true, true}; }
AdadeltaStep step_of(const AdadeltaOptions& o, int64_t /*step*/) {
  return {o.lr, o.rho, o.eps, o.weight_decay, o.maximize};
}
void update(const auto& batch, const AdadeltaStep& step) {
  op::adadelta_step(batch.params, batch.grads, batch.slots[0], batch.slots[1], step);
}

}  // namespace

template <class Options>
ElementwiseOptimizer<Options>::ElementwiseOptimizer(Params params, const Options& options)
    : ElementwiseOptimizer(std::vector{Group{std::move(params)}}, options) {}

template <class Options>
ElementwiseOptimizer<Options>::ElementwiseOptimizer(std::vector<Group> groups, const Options& options)
    : OptimizerWith<Options>(kind_of(options).name,
                             {kind_of(options).slots, kind_of(options).required_slots, /*shardable*/ true},
                             std::move(groups), options) {}

template <class Options>
void ElementwiseOptimizer<Options>::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < this->group_count(); ++group) {
    const Options& options = this->param_groups()[group].options;
    const auto used = slots_used(options);
    double initial = 0;
    if constexpr (std::is_same_v<Options, AdagradOptions>) initial = options.initial_accumulator_value;
    for (Optimizer::Batch& batch : this->batches_of(group, used, initial, /*may_shard*/ true)) {
      std::optional<LiveStep> live;
      if (detail::active_capture != nullptr) {
        const auto next = std::make_shared<AnyStep>();
        const auto options_of = [group](Optimizer& self) -> const Options& {
          return static_cast<ElementwiseOptimizer&>(self).param_groups()[group].options;
        };
        this->follow_replays(
            group, batch, [=](Optimizer& self) { return slots_used(options_of(self)) == used; },
            [=](Optimizer& self, int64_t step) { *next = step_of(options_of(self), step); });
        live.emplace(next);
      }
      Optimizer::widen(batch);
      update(batch, step_of(options, batch.step));
      // This rounds 16-bit parameters, and frees their float32 gradients before the next batch makes its own.
      batch.copies.reset();
      batch.grads.clear();
      detail::share_updated_runs(batch.sharded);
    }
  }
}

template class OptimizerWith<SGDOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;
template class OptimizerWith<NAdamOptions>;
template class OptimizerWith<RAdamOptions>;
template class OptimizerWith<AdafactorOptions>;
template class OptimizerWith<RMSpropOptions>;
template class OptimizerWith<AdagradOptions>;
template class OptimizerWith<AdadeltaOptions>;
template class OptimizerWith<MuonOptions>;

template class ElementwiseOptimizer<SGDOptions>;
template class ElementwiseOptimizer<AdamOptions>;
template class ElementwiseOptimizer<AdamWOptions>;
template class ElementwiseOptimizer<NAdamOptions>;
template class ElementwiseOptimizer<RAdamOptions>;
template class ElementwiseOptimizer<RMSpropOptions>;
template class ElementwiseOptimizer<AdagradOptions>;
template class ElementwiseOptimizer<AdadeltaOptions>;

SGDOptions::operator InGroup() const { return in_group(*this); }
AdamOptions::operator InGroup() const { return in_group(*this); }
AdamWOptions::operator InGroup() const { return in_group(*this); }
NAdamOptions::operator InGroup() const { return in_group(*this); }
RAdamOptions::operator InGroup() const { return in_group(*this); }
AdafactorOptions::operator InGroup() const { return in_group(*this); }
RMSpropOptions::operator InGroup() const { return in_group(*this); }
AdagradOptions::operator InGroup() const { return in_group(*this); }
AdadeltaOptions::operator InGroup() const { return in_group(*this); }
MuonOptions::operator InGroup() const { return in_group(*this); }

Adafactor::Adafactor(Params params, const AdafactorOptions& options)
    : Adafactor(std::vector{Group{std::move(params)}}, options) {}
Adafactor::Adafactor(std::vector<Group> groups, const AdafactorOptions& options)
    : OptimizerWith("Adafactor", {{"row_var", "col_var", "variance"}, 3, false, model_of_square_average},
                    std::move(groups), options) {}

void Adafactor::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < group_count(); ++group) {
    for (const Batch& batch : begin_step(group, {true, true, true})) {
      for (size_t i = 0; i < batch.params.size(); ++i) {
        adafactor_step(batch.params[i], batch.grads[i],
                       {batch.slots[0][i], batch.slots[1][i], batch.slots[2][i]}, batch.step,
                       param_groups()[group].options);
      }
    }
  }
}

Muon::Muon(Params params, const MuonOptions& options)
    : Muon(std::vector{Group{std::move(params)}}, options) {}
Muon::Muon(std::vector<Group> groups, const MuonOptions& options)
    : OptimizerWith("Muon", {{"momentum_buffer"}, 1}, std::move(groups), options) {}

void Muon::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < group_count(); ++group) {
    const MuonOptions& o = param_groups()[group].options;
    for (const Batch& batch : begin_step(group, {true})) {
      for (size_t i = 0; i < batch.params.size(); ++i) {
        muon_step(batch.params[i], batch.grads[i], batch.slots[0][i], o);
      }
    }
  }
}

}  // namespace tenon::optim
