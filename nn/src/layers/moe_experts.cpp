#include "tenon/nn/moe_experts.h"

#include <algorithm>

#include "layer_support.h"
#include "nn/src/distributed/sharding.h"

namespace tenon {
namespace {

std::vector<int64_t> rows_for_each_expert(const moe::Routing& routing) {
  const IntArrayRef offsets = routing.host_offsets();
  std::vector<int64_t> counts(routing.num_experts());
  for (size_t e = 0; e < counts.size(); ++e) counts[e] = offsets[e + 1] - offsets[e];
  return counts;
}

// Takes permuted rows to the ranks that own their experts, has `own_experts` transform those that arrive
// here, and brings the results back. Rank r of R owns the r-th run of E / R experts.
Tensor apply_remote_experts(const Tensor& rows, const moe::Routing& routing, const distributed::Group& group,
                            const auto& own_experts) {
  // Rows that are sorted by expert are already sorted by rank.
  const int64_t own = routing.num_experts() / group.size();
  const std::vector<int64_t> for_expert = rows_for_each_expert(routing);
  std::vector<int64_t> for_rank(group.size());
  for (int64_t e = 0; e < routing.num_experts(); ++e) for_rank[e / own] += for_expert[e];
  const Tensor arriving = group.all_to_all(tensor(for_expert), std::vector<int64_t>(group.size(), own)).rows;
  const distributed::Exchanged arrived = group.all_to_all(rows, for_rank);

  // They come by rank and then by expert, and the experts want them by expert and then by rank.
  const Tensor ids = (arange(arriving.numel()) % own).repeat_interleave(arriving);
  const auto here = moe::Routing::from_indices(ids.to(rows.device()), own);
  const Tensor results = own == 1 ? own_experts(arrived.rows, here)
                                  : moe::unpermute(own_experts(moe::permute(arrived.rows, here), here), here);
  return group.all_to_all(results, arrived.counts).rows;
}

}  // namespace

Tensor detail::apply_to_groups(const Tensor& rows, const moe::Routing& routing, size_t experts,
                               const std::function<Tensor(size_t, const Tensor&)>& expert) {
  TENON_CHECK(routing.num_experts() == static_cast<int64_t>(experts),
              "ExpertList: the list has {} experts, but the routing is for {}", experts,
              routing.num_experts());
  const std::vector<int64_t> sizes = rows_for_each_expert(routing);
  std::vector<Tensor> groups = rows.split_with_sizes(sizes);
  for (size_t e = 0; e < experts; ++e) {
    groups[e] = expert(e, groups[e]);
    TENON_CHECK(groups[e].dim() == 2 && groups[e].size(0) == sizes[e],
                "ExpertList: an expert must return a matrix with one row for each input row, but expert {} "
                "turned {} rows into shape {}",
                e, sizes[e], groups[e].sizes());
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

Tensor project(const Tensor& rows, const moe::Routing& routing, const Tensor& weights,
               const std::optional<QuantizedWeight>& quantized, const std::optional<LoRA>& adapter) {
  const Tensor output =
      quantized ? moe::quantized_grouped_linear(rows, quantized->tensor(), routing, quantized->round_inputs)
                : moe::grouped_linear(rows, weights, routing);
  return adapter ? (*adapter)(rows, output, &routing) : output;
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

SwiGLUExperts::SwiGLUExperts(int64_t width, int64_t expert_width, int64_t experts,
                             const distributed::Group& group)
    : group_(group) {
  TENON_CHECK(width >= 0 && expert_width >= 0 && expert_width <= INT32_MAX && experts >= 1,
              "MoE: cannot make {} experts of width {} for tokens of width {}; there must be at least one "
              "expert, neither width may be negative, and an expert's width must fit in 32 bits",
              experts, expert_width, width);
  TENON_CHECK(experts % group.size() == 0, "MoE: {} experts do not divide evenly among {} ranks", experts,
              group.size());
  gate_up_proj = Parameter(empty({experts / group.size(), 2 * expert_width, width}));
  down_proj = Parameter(empty({experts / group.size(), width, expert_width}));
  for (const Tensor& weights : {gate_up_proj, down_proj}) {
    if (group.size() > 1) detail::mark_sharded(weights, group);
  }
  reset_parameters();
}

IntArrayRef SwiGLUExperts::down_sizes() const {
  return down_quantized ? IntArrayRef(down_quantized->sizes) : down_proj.sizes();
}

void SwiGLUExperts::reset_parameters() {
  TENON_CHECK(!gate_up_quantized && !down_quantized, "MoE: quantised experts cannot be reset");
  const NoGradGuard no_grad;
  for (const Tensor& weights : {gate_up_proj, down_proj}) {
    detail::fill_as_whole(weights,
                          [](const Tensor& whole) { initialise_by_fan_in(whole.flatten(0, 1), {}); });
  }
}

Tensor SwiGLUExperts::operator()(const Tensor& rows, const moe::Routing& routing) const {
  const auto own_experts = [this](const Tensor& x, const moe::Routing& here) {
    const Tensor hidden = swiglu(project(x, here, gate_up_proj, gate_up_quantized, gate_up_adapter));
    return project(hidden, here, down_proj, down_quantized, down_adapter);
  };
  if (group_.size() == 1) return reported(own_experts(rows, routing));
  TENON_CHECK(routing.num_experts() == down_proj.size(0) * group_.size(),
              "the ranks together hold {} experts, but the routing is for {}",
              down_proj.size(0) * group_.size(), routing.num_experts());
  return reported(apply_remote_experts(rows, routing, group_, own_experts));
}

std::string SwiGLUExperts::extra_repr() const {
  return message("{}, {}, {}", {down_sizes()[1], down_sizes()[2], down_sizes()[0]});
}

void SwiGLUExperts::translate_state(StateDict& state, const std::string& prefix) const {
  const DimVector down = {down_sizes()[0] * group_.size(), down_sizes()[1], down_sizes()[2]};
  const DimVector up = {down[0], 2 * down[2], down[1]};
  stack_experts(state, prefix, {"w1", "w3"}, "gate_up_proj", up);
  stack_experts(state, prefix, {"w2"}, "down_proj", down);
  stack_experts(state, prefix, {"gate_proj", "up_proj"}, "gate_up_proj", up);
  stack_experts(state, prefix, {"down_proj"}, "down_proj", down);
  if (gate_up_quantized)
    gate_up_quantized->quantize_entry(state, prefix + "gate_up_proj", prefix + "gate_up_quantized.");
  if (down_quantized) down_quantized->quantize_entry(state, prefix + "down_proj", prefix + "down_quantized.");
}

}  // namespace nn
}  // namespace tenon
