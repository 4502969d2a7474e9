#include "tenon/optim/optimizers.h"

#include "optimizer_steps.h"
#include "tenon/grad_mode.h"

namespace tenon::optim {
namespace {

void check_not_negative(const char* name, double value) {
  TENON_CHECK(value >= 0, "{} must not be negative, got {}", name, value);
}

// Each options struct has a `check`, and a `visit` that names its members, the learning rate first.

void check(const SGDOptions& options) {
  check_not_negative("momentum", options.momentum);
  TENON_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
              "nesterov needs a momentum and no dampening, got {} and {}", options.momentum,
              options.dampening);
}

void visit(SGDOptions& options, const auto& member) {
  member("lr", options.lr);
  member("momentum", options.momentum);
  member("dampening", options.dampening);
  member("weight_decay", options.weight_decay);
  member("nesterov", options.nesterov);
  member("maximize", options.maximize);
}

template <class Options>
concept OfAdam = requires(Options options) { options.betas; };

void check(const OfAdam auto& options) {
  const auto [beta1, beta2] = options.betas;
  check_not_negative("eps", options.eps);
  TENON_CHECK(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
              "the betas must be in [0, 1), got {} and {}", beta1, beta2);
}

void visit(OfAdam auto& options, const auto& member) {
  member("lr", options.lr);
  member("betas.0", std::get<0>(options.betas));
  member("betas.1", std::get<1>(options.betas));
  member("eps", options.eps);
  member("weight_decay", options.weight_decay);
  member("amsgrad", options.amsgrad);
  member("maximize", options.maximize);
  if constexpr (requires { options.decoupled_weight_decay; }) {
    member("decoupled_weight_decay", options.decoupled_weight_decay);
  }
}

std::vector<const char*> adam_slots() { return {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}; }

void run_adam(const auto& batches, const OfAdam auto& options, bool decoupled) {
  for (const auto& batch : batches) {
    op::adam_step(batch.params, batch.grads, batch.slots[0], batch.slots[1], batch.slots[2],
                  {options.lr, std::get<0>(options.betas), std::get<1>(options.betas), options.eps,
                   options.weight_decay, decoupled, options.maximize, batch.step});
  }
}

}  // namespace

template <class Options>
OptimizerWith<Options>::OptimizerWith(const char* name, Slots slots, std::vector<Group> groups)
    : Optimizer(name, std::move(slots)), groups_(std::move(groups)) {
  check_groups();
}

template <class Options>
void OptimizerWith<Options>::add_param_group(Group group) {
  groups_.push_back(std::move(group));
  try {
    check_groups();
  } catch (...) {
    groups_.pop_back();
    throw;
  }
}

template <class Options>
Optimizer::GroupView OptimizerWith<Options>::view_group(size_t group) {
  GroupView view{groups_[group].params, {}};
  view.settings.reserve(8);
  visit(groups_[group].options, [&]<class T>(const char* name, T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      view.settings.push_back({.name = name, .flag = &value});
    } else {
      view.settings.push_back({.name = name, .number = &value});
    }
  });
  return view;
}

template <class Options>
void OptimizerWith<Options>::check_options(size_t group) const {
  check_not_negative("lr", groups_[group].options.lr);
  check_not_negative("weight_decay", groups_[group].options.weight_decay);
  check(groups_[group].options);
}

template class OptimizerWith<SGDOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;

SGD::SGD(std::vector<Tensor> params, const SGDOptions& options)
    : SGD(std::vector{Group{std::move(params), options}}) {}
SGD::SGD(std::vector<Group> groups) : OptimizerWith("SGD", {{"momentum_buffer"}, 1}, std::move(groups)) {}

void SGD::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < group_count(); ++group) {
    const SGDOptions& o = param_groups()[group].options;
    for (const Batch& batch : begin_step(group, o.momentum == 0 ? 0 : 1)) {
      op::sgd_step(batch.params, batch.grads, batch.slots[0],
                   {o.lr, o.momentum, o.dampening, o.weight_decay, o.nesterov, o.maximize, batch.step == 1});
    }
  }
}

Adam::Adam(std::vector<Tensor> params, const AdamOptions& options)
    : Adam(std::vector{Group{std::move(params), options}}) {}
Adam::Adam(std::vector<Group> groups) : OptimizerWith("Adam", {adam_slots(), 2}, std::move(groups)) {}

void Adam::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < group_count(); ++group) {
    const AdamOptions& options = param_groups()[group].options;
    run_adam(begin_step(group, options.amsgrad ? 3 : 2), options, options.decoupled_weight_decay);
  }
}

AdamW::AdamW(std::vector<Tensor> params, const AdamWOptions& options)
    : AdamW(std::vector{Group{std::move(params), options}}) {}
AdamW::AdamW(std::vector<Group> groups) : OptimizerWith("AdamW", {adam_slots(), 2}, std::move(groups)) {}

void AdamW::step() {
  const NoGradGuard no_grad;
  for (size_t group = 0; group < group_count(); ++group) {
    const AdamWOptions& options = param_groups()[group].options;
    run_adam(begin_step(group, options.amsgrad ? 3 : 2), options, true);
  }
}

}  // namespace tenon::optim
