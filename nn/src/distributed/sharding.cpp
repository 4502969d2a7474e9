#include "sharding.h"

#include <algorithm>

#include "autograd/src/graph/graph.h"
#include "core/src/io/rank_part_label.h"
#include "nn/src/module/module_state.h"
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

// What a parameter's gradient sink keeps for this file.
struct Marks {
  std::optional<Group> parts;
  std::weak_ptr<const Group> state_holders;
};

const Marks* marks_of(const Tensor& parameter) {
  const detail::Ref<detail::AutogradState>& state = parameter.impl().autograd;
  return state && state->sink ? static_cast<const Marks*>(state->sink->sharding.get()) : nullptr;
}

Marks& marks_to_change(const Tensor& parameter) {
  parameter.mutable_grad();  // makes the sink, which a frozen parameter may lack
  if (marks_of(parameter) == nullptr) detail::state_of(parameter).sink->sharding = std::make_shared<Marks>();
  return const_cast<Marks&>(*marks_of(parameter));
}

}  // namespace

void detail::mark_sharded(const Tensor& parameter, const Group& group) {
  parameter.register_hook([ranks = group.size()](const Tensor& grad) { return grad / ranks; });
  marks_to_change(parameter).parts = group;
}

const Group* detail::sharding_of(const Tensor& parameter) {
  const Marks* marks = marks_of(parameter);
  return marks != nullptr && marks->parts ? &*marks->parts : nullptr;
}

void detail::mark_state_holders(const Tensor& parameter, const std::shared_ptr<const Group>& holders) {
  marks_to_change(parameter).state_holders = holders;
}

std::shared_ptr<const Group> detail::state_holders_of(const Tensor& parameter) {
  const Marks* marks = marks_of(parameter);
  return marks != nullptr ? marks->state_holders.lock() : nullptr;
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
              "'{}' has shape {}, so it is one rank's part of a tensor of shape {}, and may be another "
              "rank's; save the whole tensor, which distributed::full_state_dict returns",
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

Tensor detail::gathered_on_first(const Tensor& part, const Group& group) {
  std::vector<int64_t> counts(group.size());
  counts[0] = part.size(0);
  return group.all_to_all(part.detach().cpu(), counts).rows;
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
    tensor = group != nullptr ? detail::gathered_on_first(tensor, *group) : tensor.detach();
  }
  return state;
}

}  // namespace tenon
