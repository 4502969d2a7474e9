// Saving and loading a module's tensors.

#include "module_state.h"

#include <set>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "module_tree.h"
#include "nn/src/distributed/sharding.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"
#include "unlisted_members.h"

namespace tenon::nn {
namespace {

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
std::string fault_of(const Tensor& source, const Tensor& target, bool has_values) {
  if (!source.defined()) return "is undefined";
  if (source.sizes() != target.sizes()) {
    return detail::message("has shape {}, but the module's has {}", {source.sizes(), target.sizes()});
  }
  if (has_values && source.is_meta() != target.is_meta()) {
    return detail::message("is on {} and the module's on {}, but meta holds no values{}",
                           {source.device(), target.device(), target.is_meta() ? " (use load_into)" : ""});
  }
  if (detail::may_overlap_itself(target.sizes(), target.strides())) return "would go to an expanded tensor";
  return {};
}

void erase_under(StateDict& state, const std::string& prefix) {
  for (const std::string& name : state.keys()) {
    if (name.starts_with(prefix)) state.erase(name);
  }
}

}  // namespace

StateDict saved_tensors(const Module& module) {
  StateDict tensors;
  for (const detail::Field& field : all_tensors(module)) {
    if (field.parameter || field.buffer->persistent()) tensors[field.name] = tensor_of(field);
  }
  return tensors;
}

std::vector<Translator> translators_of(const Module& module) {
  std::vector<Translator> translators = {{"", &module}};
  module.for_each<Module>(
      [&](const std::string& name, const Module& inner) { translators.push_back({name + ".", &inner}); });
  return translators;
}

std::vector<std::pair<std::string, std::string>> tied_keys(const StateDict& targets, const StateDict& state) {
  std::map<const void*, std::string> first_keys;
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [name, target] : targets) {
    if (!state.contains(name)) continue;
    const auto [first, is_new] = first_keys.emplace(&target.impl(), name);
    if (!is_new) pairs.emplace_back(first->second, name);
  }
  return pairs;
}

void check_tied_copies(const std::pair<std::string, std::string>& keys, const Tensor& first,
                       const Tensor& second, Dtype dtype) {
  if (first.is_meta() || second.is_meta()) return;
  const Tensor a = first.to(dtype);
  const Tensor b = second.to(a);
  TENON_CHECK(a.equal(b) || ((a == b) | (a.isnan() & b.isnan())).all().item<bool>(),
              "'{}' and '{}' are one tied tensor in the module, but the state gives them different values; "
              "untie them, "
              "or remove the copy that you do not want",
              keys.first, keys.second);
}

LoadResult fit_state(const Module& module, StateDict& state, std::vector<Translator>& translators,
                     const FitOptions& options) {
  checked_modules(module);
  StateDict targets = saved_tensors(module);
  std::string faults;
  const auto add_fault = [&](const std::string& fault) { faults += (faults.empty() ? "" : "; ") + fault; };
  for (Translator& translator : translators) {
    const int64_t allocated = detail::bytes_allocated_by_thread();
    try {
      translator.module->translate_state(state, translator.prefix);
    } catch (const Error& error) {
      // That stands for all of this module's keys, and the others are still worth checking.
      add_fault(error.what());
      erase_under(state, translator.prefix);
      erase_under(targets, translator.prefix);
    }
    translator.computes = detail::bytes_allocated_by_thread() != allocated;
  }
  for (const auto& [name, target] : targets) {
    try {
      if (state.contains(name)) detail::keep_own_part(state, name, target);
    } catch (const Error& error) {
      add_fault(error.what());
    }
  }
  LoadResult result = compare_keys(targets, state);
  const auto report = [&](const std::string& name, const std::string& fault) {
    if (!fault.empty()) add_fault(detail::message("'{}' {}", {name, fault}));
  };
  if (options.strict) {
    for (const std::string& name : result.missing_keys) report(name, "is missing");
    for (const std::string& name : result.unexpected_keys) report(name, "is unexpected");
  }
  for (const auto& [name, target] : targets) {
    if (state.contains(name)) report(name, fault_of(state.at(name), target, options.has_values));
  }
  TENON_CHECK(faults.empty(), "the state does not fit this {}: {}", class_name(module), faults);
  return result;
}

StateDict Module::state_dict() const {
  checked_modules(*this);
  StateDict state;
  for (const auto& [name, tensor] : saved_tensors(*this)) {
    state[name] = tensor.detach();
    detail::label_part(state, name, tensor);
  }
  return state;
}

LoadResult Module::load_state_dict(const StateDict& given, LoadOptions options) try {
  const NoGradGuard no_grad;
  StateDict state = given;
  std::vector<Translator> translators = translators_of(*this);
  LoadResult result = fit_state(*this, state, translators, {.strict = options.strict, .has_values = true});
  const StateDict targets = saved_tensors(*this);
  for (const auto& keys : tied_keys(targets, state))
    check_tied_copies(keys, state.at(keys.first), state.at(keys.second), targets.at(keys.first).dtype());
  std::set<const void*> own_memory;
  for (const auto& entry : targets) own_memory.insert(entry.second.impl().storage.get());

  // Values in the module's own memory are set aside first, since an earlier copy could overwrite them.
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& [name, target] : targets) {
    if (!state.contains(name)) continue;
    const Tensor& source = state.at(name);
    copies.emplace_back(target, own_memory.contains(source.impl().storage.get()) ? source.clone() : source);
  }
  for (const auto& [target, source] : copies) target.copy_(source);
  return result;
} catch (...) {
  detail::rethrow_in("load_state_dict");
}

}  // namespace tenon::nn
