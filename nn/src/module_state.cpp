// Saving and loading a module's tensors.

#include <set>

#include "layout.h"
#include "module_tree.h"
#include "tenon/grad_mode.h"

namespace tenon::nn {
namespace {

// The module's own handles, by which tied tensors can be told.
StateDict saved_tensors(const Module& module) {
  StateDict tensors;
  for (const detail::Field& field : all_tensors(module)) {
    if (field.parameter || field.buffer->persistent()) tensors[field.name] = tensor_of(field);
  }
  return tensors;
}

LoadResult compare_keys(const StateDict& targets, const StateDict& state) {
  // A tied tensor needs only one of its names.
  std::set<const void*> given;
  LoadResult result;
  for (const auto& entry : state) {
    if (targets.contains(entry.first)) {
      given.insert(&targets.at(entry.first).impl());
    } else {
      result.unexpected_keys.push_back(entry.first);
    }
  }
  for (const auto& [name, target] : targets) {
    if (!given.contains(&target.impl())) result.missing_keys.push_back(name);
  }
  return result;
}

// Empty if `source` can be copied to `target`.
std::string fault_of(const Tensor& source, const Tensor& target) {
  if (!source.defined()) return "is undefined";
  if (source.sizes() != target.sizes()) {
    return detail::message("has shape {}, but the module's has {}", {source.sizes(), target.sizes()});
  }
  if (source.is_meta() != target.is_meta()) {
    return detail::message("is on {} and the module's on {}, but meta holds no values",
                           {source.device(), target.device()});
  }
  if (detail::may_overlap_itself(target.sizes(), target.strides())) return "would go to an expanded tensor";
  return {};
}

}  // namespace

StateDict Module::state_dict() const {
  StateDict state = saved_tensors(*this);
  for (auto& entry : state) entry.second = entry.second.detach();
  return state;
}

LoadResult Module::load_state_dict(const StateDict& given, LoadOptions options) {
  const NoGradGuard no_grad;
  StateDict state = given;
  translate_state(state, "");
  for_each_module(
      [&](const std::string& name, Module& module) { module.translate_state(state, name + "."); });
  const StateDict targets = saved_tensors(*this);
  LoadResult result = compare_keys(targets, state);
  std::string faults;
  const auto report = [&](const std::string& name, const std::string& fault) {
    if (!fault.empty()) faults += detail::message("{}'{}' {}", {faults.empty() ? "" : "; ", name, fault});
  };
  if (options.strict) {
    for (const std::string& name : result.missing_keys) report(name, "is missing");
    for (const std::string& name : result.unexpected_keys) report(name, "is unexpected");
  }
  std::set<const void*> own_memory;
  for (const auto& [name, target] : targets) {
    own_memory.insert(target.impl().storage.get());
    if (state.contains(name)) report(name, fault_of(state.at(name), target));
  }
  TENON_CHECK(faults.empty(), "load_state_dict: the state does not fit this {}: {}", class_name(*this),
              faults);

  // Values in the module's own memory are set aside first, since an earlier copy could overwrite them.
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& [name, target] : targets) {
    if (!state.contains(name)) continue;
    const Tensor& source = state.at(name);
    copies.emplace_back(target, own_memory.contains(source.impl().storage.get()) ? source.clone() : source);
  }
  for (const auto& [target, source] : copies) target.copy_(source);
  return result;
}

}  // namespace tenon::nn
