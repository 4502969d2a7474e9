#include "sharding.h"

#include <algorithm>

#include "graph.h"
#include "module_state.h"
#include "rank_part_label.h"
#include "tenon/distributed/data_parallel.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using distributed::Group;

DimVector whole_sizes(const Tensor& parameter, const Group& group) {
  DimVector sizes = parameter.sizes();
  sizes[0] *= group.size();
  return sizes;
}

Tensor gathered_on_first(const Tensor& part, const Group& group) {
  std::vector<int64_t> counts(group.size());
  counts[0] = part.size(0);
  return group.all_to_all(part.detach().cpu(), counts).rows;
}

}  // namespace

void detail::mark_sharded(const Tensor& parameter, const Group& group) {
  parameter.register_hook([ranks = group.size()](const Tensor& grad) { return grad / ranks; });
  state_of(parameter).sink->sharding = std::make_shared<Group>(group);
}

const Group* detail::sharding_of(const Tensor& parameter) {
  const Ref<AutogradState>& state = parameter.impl().autograd;
  return state && state->sink ? static_cast<const Group*>(state->sink->sharding.get()) : nullptr;
}

std::vector<Group> detail::shardings_of(TensorList parameters) {
  std::vector<Group> groups;
  for (const Tensor& parameter : parameters) {
    const Group* group = sharding_of(parameter);
    if (group != nullptr && std::ranges::count(groups, group->state(), &Group::state) == 0)
      groups.push_back(*group);
  }
  return groups;
}

Tensor detail::own_part(const Tensor& values, const Tensor& parameter) {
  const Group* group = sharding_of(parameter);
  const bool is_whole =
      group != nullptr && values.defined() && values.sizes() == whole_sizes(parameter, *group);
  return is_whole ? group->part_of(values) : values;
}

std::string detail::part_label(const Group& group) {
  return message("{}{}_of_{}", {kRankPartLabel, group.rank(), group.size()});
}

void detail::label_part(StateDict& state, const std::string& key, const Tensor& parameter) {
  if (const Group* group = sharding_of(parameter)) state[key + part_label(*group)] = empty({0});
}

void detail::keep_own_part(StateDict& state, const std::string& key, const Tensor& parameter) {
  const Group* group = sharding_of(parameter);
  if (group == nullptr) return;
  const bool is_own = state.erase(key + part_label(*group)) > 0;
  Tensor& values = state.at(key);
  TENON_CHECK(is_own || !values.defined() || values.sizes() != parameter.sizes(),
              "'{}' has shape {}, so it is one rank's part of {}, and may be another rank's; save the whole, "
              "from distributed::full_state_dict",
              key, values.sizes(), whole_sizes(parameter, *group));
  values = own_part(values, parameter);
}

bool detail::erase_parts(StateDict& state) {
  const size_t before = state.size();
  for (const std::string& key : state.keys()) {
    const size_t label = key.find(kRankPartLabel);
    if (label == std::string::npos) continue;
    state.erase(key);
    state.erase(key.substr(0, label));
  }
  return state.size() < before;
}

void detail::fill_as_whole(const Tensor& parameter, const std::function<void(const Tensor&)>& fill) {
  const Group* group = sharding_of(parameter);
  if (group == nullptr) return fill(parameter);
  const Tensor whole = empty(whole_sizes(parameter, *group), parameter.options());
  fill(whole);
  parameter.copy_(group->part_of(whole));
}

StateDict distributed::full_state_dict(const nn::Module& model) {
  StateDict state = nn::saved_tensors(model);
  for (auto& [name, tensor] : state) {
    const Group* group = detail::sharding_of(tensor);
    tensor = group != nullptr ? gathered_on_first(tensor, *group) : tensor.detach();
  }
  return state;
}

StateDict distributed::full_state_dict(const optim::Optimizer& optimizer) {
  StateDict state = optimizer.state_dict();
  const std::vector<Tensor> parameters = optimizer.parameters();
  for (const std::string& key : state.keys()) {
    constexpr std::string_view kPrefix = "state.";
    if (!key.starts_with(kPrefix)) continue;
    const Group* group = detail::sharding_of(parameters[std::stoul(key.substr(kPrefix.size()))]);
    if (group != nullptr && state.erase(key + detail::part_label(*group)) > 0)
      state[key] = gathered_on_first(state[key], *group);
  }
  return state;
}

}  // namespace tenon
