// Saving and loading an optimizer's options and state.

#include "core/src/tensor/visit_dtype.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/distributed/state_shard.h"
#include "nn/src/training/saved_state.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"
#include "tenon/optim/optimizer.h"

namespace tenon::optim {
namespace {

using detail::StateShard;

std::string group_key(size_t group, const char* name) {
  return detail::message("param_groups.{}.{}", {group, name});
}
std::string state_key(size_t param, const char* name) {
  return detail::message("state.{}.{}", {param, name});
}

// An option in a state: a tensor without dimensions, or the bytes of a text.
Tensor as_tensor(const double* number) { return tensor(*number, kFloat64); }
Tensor as_tensor(const std::integral auto* value) { return tensor(*value); }
Tensor as_tensor(const std::string* text) {
  return tensor(std::vector<uint8_t>(text->begin(), text->end()), kUInt8);
}

template <class T>
void take_option(StateDict& unread, const std::string& key, T* value) {
  *value = detail::take_number<T>(unread, key);
}
void take_option(StateDict& unread, const std::string& key, std::string* text) {
  const int64_t length = unread.contains(key) && unread.at(key).defined() ? unread.at(key).numel() : 0;
  const Tensor bytes = detail::take_tensor(unread, key, length);
  text->resize(length);
  from_blob(text->data(), {length}, kUInt8).copy_(bytes);
}

}  // namespace

StateDict Optimizer::state_dict() const {
  StateDict state;
  size_t index = 0;
  for (size_t group = 0; group < group_count(); ++group) {
    const GroupView view = group_at(group);
    state[group_key(group, "size")] = tensor(std::ssize(view.params));
    for (const Setting& setting : view.settings) {
      state[group_key(group, setting.name)] =
          std::visit([](const auto* value) { return as_tensor(value); }, setting.value);
    }
    for (const Tensor& param : view.params) {
      if (const auto found = states_.find(&param.impl()); found != states_.end()) {
        const ParamState& kept = found->second;
        state[state_key(index, "step")] = tensor(kept.step);
        for (size_t i = 0; i < kept.slots.size(); ++i) {
          if (!kept.slots[i].defined()) continue;
          const std::string key = state_key(index, slots_.names[i]);
          state[key] = kept.slots[i];
          detail::label_part(state, key, param);
          if (kept.shard) state[key + StateShard::label_of(kept.shard->group)] = kept.shard->description();
        }
      }
      ++index;
    }
  }
  return state;
}

Optimizer::ParamState Optimizer::read_state(StateDict& unread, size_t index, const Tensor& param) const {
  ParamState state = {param,
                      detail::take_number<int64_t>(unread, state_key(index, "step")),
                      {},
                      slots_.shardable ? StateShard::for_parameter(param, nullptr) : nullptr};
  TENON_CHECK(state.step >= 0, "'{}' must not be negative, got {}", state_key(index, "step"), state.step);

  // The state is whole, or else this rank's shard. That stays cut as it is, since a load does not talk to the
  // other ranks.
  const auto old = states_.find(&param.impl());
  const StateShard* known = state.shard || old == states_.end() ? state.shard.get() : old->second.shard.get();
  const std::string label = known != nullptr ? StateShard::label_of(known->group) : "";
  // Without momentum, SGD keeps nothing but the float32 copy of a 16-bit parameter.
  const bool has_only_copy = unread.contains(state_key(index, slots_.names.back())) &&
                             !unread.contains(state_key(index, slots_.names[0]));
  const char* first_name = has_only_copy ? slots_.names.back() : slots_.names[0];
  const size_t required = has_only_copy && slots_.required == 1 ? 0 : slots_.required;
  const std::string first_label = known != nullptr ? state_key(index, first_name) + label : "";
  const bool is_shard = known != nullptr && unread.contains(first_label);
  if (is_shard) state.shard = StateShard::described(unread.at(first_label), param, known->group);

  for (const char* name : slots_.names) {
    const std::string key = state_key(index, name);
    const bool is_own = slots_.model_of != nullptr && name != slots_.names.back();
    const Tensor model = is_own ? slots_.model_of(param, state.slots.size()) : param;
    Tensor& slot = state.slots.emplace_back();
    if (!model.defined()) continue;
    if (state.slots.size() > required && !unread.contains(key)) continue;
    if (unread.contains(key)) detail::keep_own_part(unread, key, param);
    if (is_shard) unread.erase(key + label);
    slot = empty_like(state.shard ? state.shard->own_run(param) : model, detail::widened(param.dtype()));
    const Tensor values = detail::take_tensor(unread, key, is_shard ? slot.sizes() : model.sizes());
    slot.copy_(state.shard && !is_shard ? state.shard->own_run(values) : values);
  }
  return state;
}

Optimizer::States Optimizer::read_states(StateDict& unread) const {
  States states;
  size_t index = 0;
  for (size_t group = 0; group < group_count(); ++group) {
    const GroupView view = group_at(group);
    const auto size = detail::take_number<int64_t>(unread, group_key(group, "size"));
    TENON_CHECK(size == std::ssize(view.params),
                "parameter group {} had {} parameters when it was saved, but has {} here", group, size,
                view.params.size());
    for (const Tensor& param : view.params) {
      if (unread.contains(state_key(index, "step"))) states[&param.impl()] = read_state(unread, index, param);
      ++index;
    }
  }
  return states;
}

void Optimizer::load_state_dict(const StateDict& state) {
  const NoGradGuard no_grad;
  const auto read_settings = [this](StateDict& unread) {
    for (size_t group = 0; group < group_count(); ++group) {
      for (const Setting& setting : group_at(group).settings) {
        std::visit([&](auto* value) { take_option(unread, group_key(group, setting.name), value); },
                   setting.value);
      }
    }
  };
  StateDict before = state_dict();
  try {
    StateDict unread = state;
    States states = read_states(unread);
    read_settings(unread);
    detail::check_all_read(unread);
    check_groups();
    for (const auto& [group, replanned] : replanned_lrs_) {
      if (lr(group) == replanned.saved) set_lr(group, replanned.rate);
    }
    states_ = std::move(states);
  } catch (...) {
    read_settings(before);
    detail::rethrow_in(std::string(name_) + "::load_state_dict");
  }
}

}  // namespace tenon::optim

tenon::StateDict tenon::distributed::full_state_dict(const optim::Optimizer& optimizer) {
  StateDict state = optimizer.state_dict();
  const std::vector<Tensor> params = optimizer.parameters();
  for (size_t index = 0; index < params.size(); ++index) {
    const auto found = optimizer.states_.find(&params[index].impl());
    if (found == optimizer.states_.end()) continue;
    const auto& [param, step, slots, shard] = found->second;
    const Group* experts = detail::sharding_of(param);
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!slots[i].defined()) continue;
      const std::string key = optim::state_key(index, optimizer.slots_.names[i]);
      Tensor whole = shard ? shard->whole_of(slots[i], param.sizes()) : slots[i];
      if (experts != nullptr) {
        state.erase(key + detail::part_label(*experts));
        whole = detail::gathered_on_first(whole, *experts);
      }
      if (shard) {
        state.erase(key + detail::StateShard::label_of(shard->group));
        whole = shard->group.rank() == 0 ? whole.cpu() : empty({0}, whole.dtype());
      }
      state[key] = whole;
    }
  }
  return state;
}
