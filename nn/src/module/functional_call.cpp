// Only a model's handles are exchanged, so its own tensors, their gradients and any optimizer see nothing of
// a substitution.

#include "tenon/nn/functional_call.h"

#include <map>

#include "autograd/src/replay/recompute.h"
#include "member_table.h"
#include "module_tree.h"
#include "unlisted_members.h"

namespace tenon::nn {
namespace {

// state_dict() has a handle for each name of a tied tensor. Either will do, unless a gradient is due to one.
bool are_interchangeable(const Tensor& a, const Tensor& b) {
  return a.is_same(b) ||
         (!a.requires_grad() && !b.requires_grad() && a.is_alias_of(b) && a.dtype() == b.dtype() &&
          a.storage_offset() == b.storage_offset() && a.strides() == b.strides());
}

// Each entry of `tensors`, by the identity of the tensor that it replaces.
using Substitutes = std::map<const void*, const StateDict::value_type*>;

Substitutes match_substitutes(const Module& model, const detail::Fields& fields,
                              const StateDict& tensors) try {
  std::map<std::string_view, const Tensor*> by_name;
  for (const detail::Field& field : fields) by_name[field.name] = &tensor_of(field);
  Substitutes substitutes;
  for (const auto& entry : tensors) {
    const auto& [name, given] = entry;
    TENON_CHECK(by_name.contains(name), "this {} has no parameter or buffer named '{}'", class_name(model),
                name);
    const Tensor& own = *by_name.at(name);
    TENON_CHECK(given.defined(), "'{}' is an undefined tensor", name);
    TENON_CHECK(given.sizes() == own.sizes(), "'{}' has shape {}, but the module's has {}", name,
                given.sizes(), own.sizes());
    const auto& [first_name, first] = *substitutes.emplace(&own.impl(), &entry).first->second;
    TENON_CHECK(are_interchangeable(first, given),
                "'{}' and '{}' are one tied tensor in the module, but were given different tensors; give "
                "only one of the two names",
                first_name, name);
  }
  return substitutes;
} catch (...) {
  detail::rethrow_in("SubstituteParameters");
}

}  // namespace

SubstituteParameters::SubstituteParameters(const Module& model, const StateDict& tensors) : model_(model) {
  const std::vector<Tensor*> unlisted = unlisted_tensors(model);
  const detail::Fields fields = all_tensors(model);
  const Substitutes substitutes = match_substitutes(model, fields, tensors);
  // A shared module's tensors are met twice, so all are looked up before any is replaced.
  std::vector<std::pair<Tensor*, Tensor>> changes;
  const auto plan_change = [&](Tensor& own) {
    const auto found = substitutes.find(&own.impl());
    if (found != substitutes.end()) changes.emplace_back(&own, found->second->second);
    return found != substitutes.end();
  };
  for (const detail::Field& field : fields) {
    if (plan_change(tensor_of(field))) originals_[field.name] = tensor_of(field);
  }
  for (Tensor* own : unlisted) {
    if (plan_change(*own)) unlisted_originals_.emplace_back(own, *own);
  }
  for (const auto& [own, substitute] : changes) *own = substitute;
  ++detail::recomputation_pauses;
}

SubstituteParameters::~SubstituteParameters() {
  --detail::recomputation_pauses;
  for (const auto& [place, original] : unlisted_originals_) {
    if (const auto member = member_at(place); member && member->module == nullptr) *place = original;
  }
  // Fields are found anew by name, since the forward pass may have grown a list or dropped a cache. Defined
  // ones go first, because an undefined field of a base class may have the same name.
  for (const Absent absent : {Absent::Skipped, Absent::Listed}) {
    if (originals_.empty()) break;
    for (const detail::Field& field : all_tensors(model_, absent)) {
      if (!originals_.contains(field.name)) continue;
      tensor_of(field) = originals_.at(field.name);
      originals_.erase(field.name);
    }
  }
}

}  // namespace tenon::nn
