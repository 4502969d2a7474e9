// See Note [Unlisted members].

#include <pthread.h>

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "module_tree.h"
#include "tenon/detail/tensor_impl.h"

namespace tenon {
namespace {

// One of the two is set.
struct Member {
  const nn::Parameter* parameter;
  const nn::Module* module;
};

struct Members {
  std::mutex mutex;
  std::map<const void*, Member> by_address;
};

// Never destroyed, since a global module may outlive anything else.
Members& members() {
  static auto* const instance = [] {
    const auto unlock = [] { members().mutex.unlock(); };
    pthread_atfork([] { members().mutex.lock(); }, unlock, unlock);
    return new Members;
  }();
  return *instance;
}

std::vector<Member> members_inside(const nn::Module& module) {
  const ArrayRef<char> bytes = detail::FieldRegistration::known_bytes_of(module);
  std::vector<Member> inside;
  const std::scoped_lock lock(members().mutex);
  const auto& all = members().by_address;
  for (auto entry = all.lower_bound(bytes.begin()), last = all.lower_bound(bytes.end()); entry != last;
       ++entry) {
    inside.push_back(entry->second);
  }
  return inside;
}

// Sub-modules come first, so that the error names the class at fault. `checked` gathers the listed modules.
void check_members(const nn::Module& module, std::set<const nn::Module*>& checked) {
  checked.insert(&module);
  for (const detail::Field& field : nn::fields_of(module)) {
    if (field.module) check_members(*field.module, checked);
  }
  // A second handle may be a tied parameter elsewhere in the model, or an optimizer's. Listed ones all have
  // one.
  const auto check = [&](const Tensor& parameter, const nn::Module* holder) {
    TENON_CHECK(
        !parameter.requires_grad() || parameter.impl().use_count() > 1,
        "{}: TENON_FIELDS leaves out a member ({}), so a parameter of shape {} would never be trained. "
        "List it, or freeze it with requires_grad_(false)",
        nn::class_name(module), holder ? nn::class_name(*holder) : "Parameter", parameter.sizes());
  };
  const std::vector<Member> inside = members_inside(module);
  for (const Member& member : inside) {
    if (!member.module || checked.contains(member.module)) continue;
    for (const detail::Field& field : nn::all_tensors(*member.module)) {
      if (field.parameter) check(*field.parameter, member.module);
    }
  }
  for (const Member& member : inside) {
    if (member.parameter) check(*member.parameter, nullptr);
  }
}

}  // namespace

void detail::enter_member(const void* address, const nn::Parameter* parameter,
                          const nn::Module* module) noexcept {
  const std::scoped_lock lock(members().mutex);
  members().by_address[address] = {parameter, module};
}

void detail::remove_member(const void* address) noexcept {
  const std::scoped_lock lock(members().mutex);
  members().by_address.erase(address);
}

void nn::check_nothing_unlisted(const Module& module, const StateDict& /*listed*/) {
  std::set<const Module*> checked;
  check_members(module, checked);
}

}  // namespace tenon
