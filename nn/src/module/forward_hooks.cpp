#include "forward_hooks.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <typeindex>

#include "core/src/device/capture.h"
#include "module_tree.h"
#include "tenon/nn/lora.h"
#include "tenon/nn/quantize.h"
#include "tenon/nn/sequential.h"

namespace tenon {

struct detail::ForwardHooks {
  // A call keeps the hooks that it runs alive, so one can be removed meanwhile. The ids give their order.
  std::map<uint64_t, std::shared_ptr<std::function<Tensor(const Tensor&)>>> by_id;
  uint64_t last_id = 0;
};

namespace nn {
namespace {

using detail::ForwardHooks;
using detail::ModuleAccess;

// Guards every module's hooks and the set of classes below. No hook runs or is destroyed under it.
constinit std::mutex hooks_mutex;

// The classes that call nn::hooked. It is never destroyed, since a global module may outlive anything else.
std::set<std::type_index>& hooked_classes() {
  static auto* const classes = new std::set<std::type_index>;
  return *classes;
}

HookSite site_of(const Module& module) {
  if (is_built_in(module)) return HookSite::Reported;
  const std::scoped_lock lock(hooks_mutex);
  return hooked_classes().contains(typeid(module)) ? HookSite::Hooked : HookSite::Stage;
}

// Makes the list on first use. From then on, only a move changes the module's pointer to it.
const std::shared_ptr<ForwardHooks>& hooks_of(const Module& module) {
  if (!ModuleAccess::has_hook_list(module)) {
    const std::scoped_lock lock(hooks_mutex);
    if (!ModuleAccess::hooks(module)) ModuleAccess::hooks(module) = std::make_shared<ForwardHooks>();
    ModuleAccess::has_hook_list(module) = true;
  }
  return ModuleAccess::hooks(module);
}

bool is_empty(const ForwardHooks& hooks) {
  const std::scoped_lock lock(hooks_mutex);
  return hooks.by_id.empty();
}

// A replay runs no host code, so it would skip a hook, whether that was registered before the capture or
// after it.
void forbid_hooks_in_replays(const Module& module) {
  const auto check = [list = std::weak_ptr(hooks_of(module)), name = class_name(module)] {
    const auto hooks = list.lock();
    TENON_CHECK(!hooks || is_empty(*hooks),
                "a {} has a forward hook, which the replay of a captured step cannot run; remove the hook, "
                "or call the step without the Graph",
                name);
  };
  check();
  detail::active_capture->add_check(check);
}

Tensor run_hooks(const Module& module, Tensor output) {
  std::unique_lock lock(hooks_mutex);
  const auto hooks = ModuleAccess::hooks(module)->by_id;
  lock.unlock();
  for (const auto& [id, hook] : hooks) {
    if (Tensor replacement = (*hook)(output); replacement.defined()) output = std::move(replacement);
  }
  return output;
}

const Module& find_module(const Module& model, std::string_view name) {
  const Module* found = name.empty() ? &model : nullptr;
  std::string nearest;
  ptrdiff_t most_shared = -1;
  model.for_each<Module>([&](const std::string& other, const Module& module) {
    if (other == name) found = &module;
    const ptrdiff_t shared = std::ranges::mismatch(other, name).in1 - other.begin();
    if (shared > most_shared) std::tie(most_shared, nearest) = std::pair(shared, other);
  });
  TENON_CHECK(found != nullptr, "this {} has no sub-module named '{}'; named_modules() lists the names{}",
              class_name(model), name, nearest.empty() ? "" : ", such as '" + nearest + "'");
  return *found;
}

bool is_stage_in(const Module& model, const Module& module) {
  return std::ranges::any_of(model.named_modules(), [&](const auto& entry) {
    const auto* sequential = dynamic_cast<const Sequential*>(entry.second);
    for (size_t i = 0; sequential != nullptr && i < sequential->size(); ++i) {
      if (&sequential->template at<Module>(i) == &module) return true;
    }
    return false;
  });
}

void check_hook_can_run(const Module& model, std::string_view name, const Module& module) {
  const std::type_info& type = typeid(module);
  TENON_CHECK(type != typeid(Module) && type != typeid(QuantizedWeight) && type != typeid(LoraParameters),
              "'{}' is a {}, which is never called, so a hook on it would never run", name,
              class_name(module));
  TENON_CHECK(site_of(module) != HookSite::Stage || is_stage_in(model, module),
              "'{}' is a {}, whose operator() is called directly, so a hook on it would never run; give that "
              "class its own operator() that ends with `return nn::hooked(*this, output);`",
              name, class_name(module));
}

}  // namespace

bool has_forward_hooks(const Module& module) {
  if (detail::active_capture != nullptr) [[unlikely]]
    forbid_hooks_in_replays(module);
  return ModuleAccess::has_hook_list(module) && !is_empty(*ModuleAccess::hooks(module));
}

Tensor pass_output(const Module& module, HookSite site, Tensor output) {
  // A summary's tensors have no values for a hook to read.
  if (note_in_summary(module, output) || !has_forward_hooks(module) || site_of(module) != site) return output;
  return run_hooks(module, std::move(output));
}

Tensor Module::reported(Tensor output) const {
  return pass_output(*this, HookSite::Reported, std::move(output));
}

ForwardHookHandle Module::add_forward_hook(std::string_view name,
                                           std::function<Tensor(const Tensor&)> hook) try {
  const Module& module = find_module(*this, name);
  check_hook_can_run(*this, name, module);
  const std::shared_ptr<ForwardHooks>& hooks = hooks_of(module);
  const auto shared = std::make_shared<decltype(hook)>(std::move(hook));
  const std::scoped_lock lock(hooks_mutex);
  hooks->by_id[++hooks->last_id] = shared;
  return {hooks, hooks->last_id};
} catch (...) {
  detail::rethrow_in("register_forward_hook");
}

void ForwardHookHandle::remove() const {
  const std::shared_ptr<ForwardHooks> hooks = hooks_.lock();
  if (!hooks) return;
  std::unique_lock lock(hooks_mutex);
  const auto removed = hooks->by_id.extract(id_);
  lock.unlock();
}

}  // namespace nn

const std::type_info* detail::enter_hooked_class(const std::type_info& type) noexcept {
  const std::scoped_lock lock(nn::hooks_mutex);
  nn::hooked_classes().insert(type);
  return &type;
}

Tensor detail::pass_hooked_output(const nn::Module& module, const std::type_info* caller, Tensor output) {
  // What a base class returns need not be the output of the derived class.
  if (caller != nullptr && *caller == typeid(module))
    return nn::pass_output(module, nn::HookSite::Hooked, std::move(output));
  nn::note_in_summary(module, output);
  return output;
}

}  // namespace tenon
