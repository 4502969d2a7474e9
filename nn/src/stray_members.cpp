#include "stray_members.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "member_table.h"
#include "module_tree.h"
#include "tenon/detail/type_name.h"
#include "unlisted_members.h"

namespace tenon::nn {
namespace {

using Access = detail::ModuleAccess;
using Care = Access::Care;
using TensorSet = std::set<const void*>;

struct Optimizers {
  std::mutex mutex;
  std::vector<std::weak_ptr<const TensorSet>> parameters;
};

Optimizers& optimizers() {
  static auto* const instance = new Optimizers;
  return *instance;
}

bool is_optimized(const Tensor& tensor) {
  const std::scoped_lock lock(optimizers().mutex);
  return tensor.defined() && std::ranges::any_of(optimizers().parameters, [&](const auto& weak) {
           const std::shared_ptr<const TensorSet> parameters = weak.lock();
           return parameters && parameters->contains(&tensor.impl());
         });
}

// What another thread made may be in use there.
bool is_ours(const Member& member) { return member.maker == std::this_thread::get_id(); }

bool may_be_stray(const Member& member) {
  return is_ours(member) && (member.module == nullptr || Access::care(*member.module) != Care::Taken);
}

std::vector<Tensor> tensors_of(const Member& member) {
  if (member.module == nullptr) return {member.tensor()};
  std::vector<Tensor> tensors;
  for (const detail::Field& field : all_tensors(*member.module)) tensors.push_back(tensor_of(field));
  return tensors;
}

// A module that was never checked has not yet told the table what it lists.
void note_members_of_unchecked_modules() {
  std::vector<Module*> unchecked;
  for_each_member([&](const Member& member) {
    if (member.module != nullptr && !member.was_checked && is_ours(member))
      unchecked.push_back(member.module);
  });
  std::vector<const void*> held;
  for (Module* module : unchecked) {
    for (const detail::Field& field : detail::FieldRegistration::fields_of(*module))
      held.push_back(address_of(field));
    for (const Member& member : members_within(bytes_of(*module), module)) held.push_back(member.begin);
  }
  note_not_loose(held);
}

std::vector<Member> find_strays() {
  if (!may_have_strays()) return {};
  note_members_of_unchecked_modules();
  std::vector<Member> strays;
  for (const Member& member : loose_members()) {
    if (!may_be_stray(member)) continue;
    Dl_info image;
    const bool is_global = dladdr(member.begin, &image) != 0;
    if (is_global || std::ranges::any_of(tensors_of(member), is_optimized)) {
      note_not_loose({member.begin});
    } else {
      strays.push_back(member);
    }
  }
  return strays;
}

void refuse(const Member& stray, const char* neglect, const char* remedy) {
  std::set<std::string> holders;
  for_each_member([&](const Member& member) {
    const bool is_part_of_stray = member.begin >= stray.begin && member.begin < stray.end;
    if (member.roomy_class != nullptr && is_ours(member) && !is_part_of_stray) {
      holders.insert(detail::type_name(*member.roomy_class));
    }
  });
  const char* tensor_class = stray.parameter != nullptr ? "Parameter" : "Buffer";
  TENON_CHECK(
      holders.empty(),
      "{}: TENON_FIELDS seems to leave out a member ({}) that is behind a pointer or in a container: it {}, "
      "and no module lists it. List it there, or name it in TENON_LEAVE_OUT if that is what you want. If it "
      "is no member, {}",
      fmt::to_string(fmt::join(holders, " or ")),
      stray.module != nullptr ? class_name(*stray.module) : tensor_class, neglect, remedy);
}

bool is_or_holds(const Module& outer, const Module& inner) {
  bool found = &outer == &inner;
  outer.for_each<Module>(
      [&](const std::string& /*name*/, const Module& module) { found = found || &module == &inner; });
  return found;
}

}  // namespace

std::vector<Module*> take_care_of(const Module& model) {
  std::vector<Module*> modules = checked_modules(model);
  for (const Module* module : modules) Access::care(*module) = Care::Taken;
  return modules;
}

std::shared_ptr<const void> note_optimized(TensorList parameters) {
  const auto noted = std::make_shared<TensorSet>();
  for (const Tensor& parameter : parameters) noted->insert(&parameter.impl());
  const std::scoped_lock lock(optimizers().mutex);
  std::erase_if(optimizers().parameters, [](const auto& weak) { return weak.expired(); });
  optimizers().parameters.push_back(noted);
  return noted;
}

bool may_have_strays() {
  bool found = false;
  for_each_loose_member([&](const Member& member) { found = found || may_be_stray(member); });
  return found;
}

void refuse_strays() {
  const auto has_gradient = [](const Tensor& tensor) { return tensor.defined() && tensor.grad().defined(); };
  for (const Member& stray : find_strays()) {
    if (stray.buffer != nullptr && stray.buffer->defined()) {
      refuse(stray, "would not be saved or moved", "make it a plain Tensor");
    } else if (std::ranges::any_of(tensors_of(stray), has_gradient)) {
      refuse(stray, "gets gradients that no optimizer uses",
             "give it to an optimizer, or freeze it with requires_grad_(false)");
    }
  }
}

void doubt_modes_of_strays(const std::vector<Module*>& modules) {
  if (is_summarising() || !may_have_strays() ||
      std::ranges::none_of(modules, [](const Module* module) { return is_roomy(*module); })) {
    return;
  }
  // The modules inside a stray are not loose themselves, so all that nobody looks after are asked.
  for_each_member([](const Member& member) {
    if (member.module != nullptr && may_be_stray(member)) Access::care(*member.module) = Care::InDoubt;
  });
}

void Module::check_mode_was_not_missed() const {
  for (const Member& stray : find_strays()) {
    if (stray.module != nullptr && is_or_holds(*stray.module, *this)) {
      refuse(stray, "stayed in training mode after eval()", "call its own train() or eval()");
    }
  }
  care_ = Care::Taken;
}

}  // namespace tenon::nn
