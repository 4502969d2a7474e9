#include "tenon/optim/optimizer.h"

#include <algorithm>
#include <set>

#include "core/src/device/capture.h"
#include "core/src/tensor/visit_dtype.h"
#include "float32_copies.h"
#include "nn/src/distributed/state_shard.h"
#include "nn/src/module/module_tree.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon::optim {
namespace {

using detail::StateShard;

// State follows its parameter through Module::to.
bool matches(const Tensor& slot, const Tensor& param) {
  return slot.dtype() == detail::widened(param.dtype()) && slot.device() == param.device() &&
         slot.strides() == param.strides();
}

constexpr const char* kNewState = "the optimizer has to make state that the first call did not need";

void fit_slot(Tensor& slot, const Tensor& param, double initial) {
  if (slot.defined() && matches(slot, param)) return;
  detail::refuse_in_capture(kNewState);
  const Tensor fitted = empty_like(param, detail::widened(param.dtype()));
  slot = slot.defined() ? fitted.copy_(slot) : fitted.fill_(initial);
}

// A new copy is NaN, so that follow_parameter replaces all of it.
void fit_float32_copy(Tensor& copy, const Tensor& param) { fit_slot(copy, param, NAN); }

void refuse_rate_in_capture() {
  detail::refuse_in_capture(
      "a replay would not read or set the learning rate; step the scheduler outside the captured step");
}

}  // namespace

Optimizer::Optimizer(const char* name, Slots slots) : name_(name), slots_(std::move(slots)) {
  slots_.names.push_back("float32_param");
}

Optimizer::Optimizer(Optimizer&& other) noexcept : name_(other.name_), slots_(), whereabouts_() {
  *this = std::move(other);
}

Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
  if (whereabouts_) *whereabouts_ = nullptr;
  name_ = other.name_;
  slots_ = std::move(other.slots_);
  states_ = std::move(other.states_);
  stamp_at_last_step_ = other.stamp_at_last_step_;
  replanned_lrs_ = std::move(other.replanned_lrs_);
  whereabouts_ = std::move(other.whereabouts_);
  if (whereabouts_) *whereabouts_ = this;
  return *this;
}

Optimizer::~Optimizer() {
  if (whereabouts_) *whereabouts_ = nullptr;
}

Optimizer::GroupView Optimizer::group_at(size_t group) const {
  TENON_CHECK(group < group_count(), "{}: group {} is out of range for {} groups", name_, group,
              group_count());
  return const_cast<Optimizer&>(*this).view_group(group);
}

void Optimizer::check_groups() const try {
  std::set<const void*> seen;
  for (size_t group = 0; group < group_count(); ++group) {
    check_options(group);
    for (const Tensor& param : group_at(group).params) {
      const size_t index = seen.size();
      TENON_CHECK(param.defined(), "parameter {} is undefined", index);
      TENON_CHECK(param.is_leaf(),
                  "parameter {} is the result of an operator rather than a leaf tensor, so it would get no "
                  "gradient; pass the leaf that it was computed from",
                  index);
      TENON_CHECK(seen.insert(&param.impl()).second, "parameter {} is listed twice", index);
    }
  }
  TENON_CHECK(!seen.empty(),
              "there are no parameters to optimize; a module has only those that its TENON_FIELDS lists");
} catch (...) {
  detail::rethrow_in(name_);
}

void Optimizer::check_unambiguous(const std::vector<Setting>& given, const std::vector<Setting>& own,
                                  const std::vector<Setting>& blank) const {
  const auto equal = [](const Setting& a, const Setting& b) {
    return std::visit([&]<class T>(T* value) { return *value == *std::get<T*>(b.value); }, a.value);
  };
  for (size_t i = 0; i < given.size(); ++i) {
    TENON_CHECK(!equal(given[i], blank[i]) || equal(given[i], own[i]),
                "{}: the new group's '{}' has its default value, which differs from the optimizer's, so it "
                "is unclear whether you chose that value or left it out. Pass an optim::ParamGroup with the "
                "value that you want; its options are used unchanged",
                name_, given[i].name);
  }
}

void Optimizer::zero_grad(bool set_to_none) {
  for (size_t group = 0; group < group_count(); ++group) {
    nn::zero_gradients(group_at(group).params, set_to_none);
  }
}

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (size_t group = 0; group < group_count(); ++group) {
    const std::vector<Tensor>& params = group_at(group).params;
    all.insert(all.end(), params.begin(), params.end());
  }
  return all;
}

double Optimizer::lr(size_t group) const {
  refuse_rate_in_capture();
  return *std::get<double*>(group_at(group).settings[0].value);
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < group_count(); ++group) set_lr(group, lr);
}

void Optimizer::set_lr(size_t group, double lr) {
  refuse_rate_in_capture();
  TENON_CHECK(lr >= 0, "{}: lr must not be negative, got {}", name_, lr);
  *std::get<double*>(group_at(group).settings[0].value) = lr;
}

double* Optimizer::momentum_of(size_t group) {
  for (const Setting& setting : group_at(group).settings) {
    const std::string_view name = setting.name;
    if (name == "momentum" || name == "betas.0") return std::get<double*>(setting.value);
  }
  return nullptr;
}

// Options can be changed and gradients assigned, so both are checked before a step changes anything.
void Optimizer::check_gradients() const try {
  for (size_t group = 0; group < group_count(); ++group) {
    check_options(group);
    for (const Tensor& param : group_at(group).params) {
      const Tensor& grad = param.grad();
      TENON_CHECK(!grad.defined() || (grad.sizes() == param.sizes() && grad.dtype() == param.dtype() &&
                                      grad.device() == param.device()),
                  "a gradient must have its parameter's dtype, shape and device, but a parameter is {} {} on "
                  "{} and its gradient is {} {} on {}",
                  param.dtype(), param.sizes(), param.device(), grad.dtype(), grad.sizes(), grad.device());
    }
  }
} catch (...) {
  detail::rethrow_in(name_);
}

uint64_t Optimizer::stamp_of_gradients() const {
  uint64_t stamp = 0;
  for (size_t group = 0; group < group_count(); ++group) {
    for (const Tensor& param : group_at(group).params) {
      if (!param.grad().defined()) continue;
      const detail::Storage& storage = *param.grad().impl().storage;
      stamp = (stamp + storage.serial()) * 0x9E3779B97F4A7C15 + storage.version() + 1;
    }
  }
  return stamp;
}

void Optimizer::prepare_step() {
  check_gradients();
  const std::vector<Tensor> params = parameters();
  const auto has_state = [this](const Tensor& param) { return states_.contains(&param.impl()); };
  if (std::ranges::count_if(params, has_state) < std::ssize(states_)) {
    States kept;
    for (const Tensor& param : params) kept.insert(states_.extract(&param.impl()));
    states_ = std::move(kept);
  }
  stamp_at_last_step_ = stamp_of_gradients();
}

Tensor Optimizer::float32_copy_of(const Tensor& param) {
  const NoGradGuard no_grad;
  ParamState& state = states_[&param.impl()];
  state.param = param;
  state.slots.resize(slots_.names.size());
  fit_float32_copy(state.slots.back(), param);
  detail::follow_parameter(state.slots.back(), param);
  return state.slots.back();
}

void Optimizer::widen(Batch& batch) {
  if (!detail::needs_float32_copy(batch.params[0])) return;
  batch.copies = std::make_shared<detail::Float32Copies>(batch.params, batch.slots.back());
  batch.params = batch.slots.back();
  for (Tensor& grad : batch.grads) grad = grad.detach().to(kFloat32);
}

std::vector<Optimizer::Batch> Optimizer::begin_step(size_t group, std::initializer_list<bool> used,
                                                    double initial) {
  detail::refuse_in_capture(
      "this optimizer's learning rate and step count would never change in a replay; call its step() outside "
      "the captured step");
  std::vector<Batch> batches = batches_of(group, used, initial, /*may_shard*/ false);
  for (Batch& batch : batches) widen(batch);
  return batches;
}

void Optimizer::reshard(ParamState& state, std::shared_ptr<const StateShard> shard) {
  if (shard || state.shard)
    detail::refuse_in_capture(
        "a replay would not communicate with the other ranks; call the optimizer's step() outside the "
        "captured step");
  if (shard == state.shard) return;
  std::vector<Tensor> slots = state.slots;
  for (Tensor& slot : slots) {
    if (!slot.defined()) continue;
    if (state.shard) slot = state.shard->whole_of(slot, state.param.sizes());
    if (shard) slot = shard->own_run(slot).clone();
  }
  state.slots = std::move(slots);
  state.shard = std::move(shard);
}

std::vector<Optimizer::Batch> Optimizer::batches_of(size_t group, ArrayRef<bool> used, double initial,
                                                    bool may_shard) {
  // The float32 gradients of a 16-bit batch are all made at once, so it is kept small.
  constexpr int64_t kWidenedElements = 1 << 22;
  const NoGradGuard no_grad;
  if (group == 0) prepare_step();
  std::vector<Batch> batches;
  for (const Tensor& param : group_at(group).params) {
    if (!param.grad().defined() || !param.requires_grad()) continue;
    const bool is_narrow = detail::needs_float32_copy(param);
    const bool keeps_state = is_narrow || std::ranges::count(used, true) > 0;
    if (keeps_state && !states_.contains(&param.impl())) detail::refuse_in_capture(kNewState);
    ParamState stateless;
    ParamState& state = keeps_state ? states_[&param.impl()] : stateless;
    state.param = param;
    state.slots.resize(slots_.names.size());
    if (!is_narrow) state.slots.back().reset();
    reshard(state, may_shard && keeps_state ? StateShard::for_parameter(param, state.shard) : nullptr);
    const int64_t step = detail::active_capture != nullptr ? state.step + 1 : ++state.step;

    auto batch = std::ranges::find_if(batches, [&](const Batch& b) {
      return b.step == step && b.params[0].dtype() == param.dtype() &&
             b.params[0].device() == param.device() && (!is_narrow || b.elements < kWidenedElements);
    });
    if (batch == batches.end()) {
      batch = batches.insert(batch, {step, {}, {}, decltype(Batch::slots)(slots_.names.size())});
    }
    const Tensor& updated = batch->params.emplace_back(state.shard ? state.shard->own_run(param) : param);
    batch->grads.push_back(state.shard ? state.shard->own_run(param.grad()) : param.grad());
    if (state.shard) batch->sharded.push_back(param);
    for (size_t i = 0; i < used.size(); ++i) {
      if (!used[i]) continue;
      const Tensor model = slots_.model_of != nullptr ? slots_.model_of(updated, i) : updated;
      if (model.defined()) fit_slot(state.slots[i], model, initial);
      batch->slots[i].push_back(state.slots[i]);
    }
    if (is_narrow) {
      fit_float32_copy(state.slots.back(), updated);
      batch->slots.back().push_back(state.slots.back());
    }
    batch->elements += param.numel();
  }
  return batches;
}

void Optimizer::follow_replays(size_t group, const Batch& batch, std::function<bool(Optimizer&)> suit,
                               std::function<void(Optimizer&, int64_t)> prepare) {
  if (batch.params[0].dtype() != kFloat32)
    detail::refuse_in_capture("the parameters must be float32 for the optimizer's step() to be captured");
  const auto count_trained = [](const Optimizer& self) {
    int64_t count = 0;
    for (size_t i = 0; i < self.group_count(); ++i)
      count += std::ranges::count_if(self.group_at(i).params, &Tensor::requires_grad);
    return count;
  };
  std::vector<ParamState> captured;
  const bool keeps_state = !std::ranges::all_of(batch.slots, &std::vector<Tensor>::empty);
  for (size_t i = 0; keeps_state && i < batch.params.size(); ++i)
    captured.push_back(states_.at(&batch.params[i].impl()));

  detail::active_capture->add_check(
      [=, where = whereabouts_, trained = count_trained(*this), suit = std::move(suit)] {
        TENON_CHECK(
            *where,
            "the optimizer that the captured step uses no longer exists; keep it alive as long as the Graph");
        Optimizer& self = **where;
        TENON_CHECK(count_trained(self) == trained && suit(self),
                    "{} has other parameters to train than at the capture, or options that now need other "
                    "state tensors; make a new Graph",
                    self.name_);
        self.check_options(group);
        for (const ParamState& old : captured) {
          const auto now = self.states_.find(&old.param.impl());
          TENON_CHECK(
              now != self.states_.end() && std::ranges::equal(now->second.slots, old.slots, &Tensor::is_same),
              "{}'s state was replaced after the capture; make a new Graph", self.name_);
          TENON_CHECK(now->second.step == self.states_.at(&captured[0].param.impl()).step,
                      "{} has stepped some parameters without others since the capture; make a new Graph",
                      self.name_);
        }
      });
  detail::active_capture->add_effect([captured, where = whereabouts_, prepare = std::move(prepare)] {
    int64_t step = 1;
    for (const ParamState& old : captured) step = ++(*where)->states_.at(&old.param.impl()).step;
    prepare(**where, step);
  });
}

}  // namespace tenon::optim
