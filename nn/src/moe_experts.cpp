#include "tenon/nn/moe_experts.h"

#include <algorithm>

#include "layer_support.h"

namespace tenon {

Tensor detail::apply_to_groups(const Tensor& rows, const moe::Routing& routing, size_t experts,
                               const std::function<Tensor(size_t, const Tensor&)>& expert) {
  TENON_CHECK(routing.num_experts() == static_cast<int64_t>(experts),
              "ExpertList: it has {} experts, but the routing {}", experts, routing.num_experts());
  const IntArrayRef offsets = routing.host_offsets();
  std::vector<int64_t> sizes(experts);
  for (size_t e = 0; e < experts; ++e) sizes[e] = offsets[e + 1] - offsets[e];
  std::vector<Tensor> groups = rows.split_with_sizes(sizes);
  for (size_t e = 0; e < experts; ++e) {
    groups[e] = expert(e, groups[e]);
    TENON_CHECK(groups[e].dim() == 2 && groups[e].size(0) == sizes[e],
                "ExpertList: expert {} turned {} rows into shape {}", e, sizes[e], groups[e].sizes());
  }
  return cat(groups);
}

namespace nn {
namespace {

// Replaces the matrices `names` of every expert by one stacked tensor. A state that has none of them is left
// alone.
void stack_experts(StateDict& state, const std::string& prefix, ArrayRef<const char*> names,
                   const char* stacked_name, IntArrayRef sizes) {
  std::vector<std::string> keys;
  for (int64_t e = 0; e < sizes[0]; ++e) {
    for (const char* name : names) keys.push_back(message("{}{}.{}.weight", {prefix, e, name}));
  }
  const auto is_given = [&](const std::string& key) {
    return state.contains(key) && state.at(key).defined();
  };
  if (state.contains(prefix + stacked_name) || std::ranges::none_of(keys, is_given)) return;
  const DimVector matrix = {sizes[1] / std::ssize(names), sizes[2]};
  std::vector<Tensor> matrices;
  std::string faults;
  for (const std::string& key : keys) {
    if (!is_given(key)) {
      faults += message("; '{}' is missing, though other experts' matrices are there", {key});
    } else if (state.at(key).sizes() != matrix) {
      faults += message("; '{}' has shape {}, but the module's has {}", {key, state.at(key).sizes(), matrix});
    }
    matrices.push_back(state[key]);
    state.erase(key);
  }
  TENON_CHECK(faults.empty(), "{}", faults.substr(2));
  state[prefix + stacked_name] = stack(matrices).reshape(sizes);
}

}  // namespace

SwiGLU::SwiGLU(int64_t width, int64_t hidden_width)
    : gate_proj(width, hidden_width, {.bias = false}),
      up_proj(width, hidden_width, {.bias = false}),
      down_proj(hidden_width, width, {.bias = false}) {}

Tensor SwiGLU::operator()(const Tensor& input) const {
  const Tensor gate = gate_proj(input);
  return reported(down_proj(swiglu(gate, up_proj(input))));
}

SwiGLUExperts::SwiGLUExperts(int64_t width, int64_t expert_width, int64_t experts) {
  TENON_CHECK(width >= 0 && expert_width >= 0 && expert_width <= INT32_MAX && experts >= 1,
              "MoE: cannot make {} experts of width {} for tokens of width {}", experts, expert_width, width);
  gate_up_proj = Parameter(empty({experts, 2 * expert_width, width}));
  down_proj = Parameter(empty({experts, width, expert_width}));
  reset_parameters();
}

void SwiGLUExperts::reset_parameters() {
  const NoGradGuard no_grad;
  for (const Tensor& weights : {gate_up_proj, down_proj}) initialise_by_fan_in(weights.flatten(0, 1), {});
}

Tensor SwiGLUExperts::operator()(const Tensor& rows, const moe::Routing& routing) const {
  return reported(
      moe::grouped_linear(swiglu(moe::grouped_linear(rows, gate_up_proj, routing)), down_proj, routing));
}

std::string SwiGLUExperts::extra_repr() const {
  return message("{}, {}, {}", {down_proj.size(1), down_proj.size(2), down_proj.size(0)});
}

void SwiGLUExperts::translate_state(StateDict& state, const std::string& prefix) const {
  stack_experts(state, prefix, {"w1", "w3"}, "gate_up_proj", gate_up_proj.sizes());
  stack_experts(state, prefix, {"w2"}, "down_proj", down_proj.sizes());
  stack_experts(state, prefix, {"gate_proj", "up_proj"}, "gate_up_proj", gate_up_proj.sizes());
  stack_experts(state, prefix, {"down_proj"}, "down_proj", down_proj.sizes());
}

}  // namespace nn
}  // namespace tenon
