#include "tenon/nn/module.h"

#include <ostream>
#include <set>

#include "autograd/src/replay/step_watcher.h"
#include "core/src/device/capture.h"
#include "core/src/tensor/visit_dtype.h"
#include "member_table.h"
#include "module_tree.h"
#include "tenon/detail/type_name.h"
#include "tenon/grad_mode.h"
#include "unlisted_members.h"

namespace tenon::nn {
namespace {

using detail::Field;
using detail::Fields;

void collect_tensors(const Module& module, const std::string& prefix, Absent absent, Fields& tensors) {
  Fields fields = fields_of(module, absent);
  // A module's own parameters come first, then its own buffers, and then its sub-modules and lists.
  const auto rank_of = [](const Field& field) {
    if (field.module || field.in_list) return 2;
    return field.parameter ? 0 : 1;
  };
  for (const int rank : {0, 1, 2}) {
    for (Field& field : fields) {
      if (rank_of(field) != rank) continue;
      field.name.insert(0, prefix);
      field.module ? collect_tensors(*field.module, field.name + ".", absent, tensors)
                   : tensors.push_back(field);
    }
  }
}

StateDict distinct_tensors(const Module& module, bool parameters) {
  checked_modules(module);
  StateDict named;
  std::set<const void*> seen;
  for (const Field& field : all_tensors(module)) {
    const Tensor& tensor = tensor_of(field);
    if ((field.parameter != nullptr) == parameters && seen.insert(&tensor.impl()).second) {
      named[field.name] = tensor;
    }
  }
  return named;
}

std::vector<Tensor> values_of(const StateDict& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& entry : named) tensors.push_back(entry.second);
  return tensors;
}

Tensor converted(const Tensor& tensor, const TensorOptions& options) {
  const Dtype dtype =
      tensor.is_floating_point() ? options.dtype_opt().value_or(tensor.dtype()) : tensor.dtype();
  return tensor.to(options.device_opt().value_or(tensor.device()), dtype, false, false,
                   tensor.dim() == 4 ? options.memory_format_opt() : std::nullopt);
}

TensorOptions options_for(const Buffer& buffer, const TensorOptions& options) {
  if (buffer.keeps_dtype()) return options.dtype(buffer.dtype());
  const bool widens = buffer.at_least_float32() && options.dtype_opt();
  return widens ? options.dtype(detail::widened(options.dtype())) : options;
}

void convert_fields(const Fields& fields, const TensorOptions& options) {
  const NoGradGuard no_grad;
  // A buffer's old handle may be the caller's too, so it is replaced, not changed. Tied buffers stay tied.
  std::map<const void*, std::pair<Tensor, Tensor>> replaced;
  for (const Field& field : fields) {
    Tensor& tensor = tensor_of(field);
    if (field.buffer) {
      auto& [old_handle, new_handle] = replaced[&tensor.impl()];
      if (!old_handle.defined()) {
        std::tie(old_handle, new_handle) =
            std::pair(tensor, converted(tensor, options_for(*field.buffer, options)));
      }
      tensor = new_handle;
    } else if (const Tensor values = converted(tensor, options); !values.is_same(tensor)) {
      if (tensor.grad().defined()) tensor.mutable_grad() = converted(tensor.grad(), options);
      tensor.set_data(values);
    }
  }
}

std::string describe(const Module& module, const std::string& indent) {
  std::string children;
  for (const Field& field : fields_of(module)) {
    if (field.module) {
      children +=
          detail::message("{}  ({}): {}\n", {indent, field.name, describe(*field.module, indent + "  ")});
    }
  }
  if (!children.empty()) children = "\n" + children + indent;
  return class_name(module) + "(" + module.extra_repr() + children + ")";
}

}  // namespace

Fields fields_of(const Module& module, Absent absent) {
  Fields fields = detail::FieldRegistration::fields_of(const_cast<Module&>(module));
  std::erase_if(fields, [absent](const Field& field) {
    return field.left_out || (absent == Absent::Skipped && !field.module && !tensor_of(field).defined());
  });
  return fields;
}

Fields all_tensors(const Module& module, Absent absent) {
  Fields tensors;
  collect_tensors(module, "", absent, tensors);
  std::map<std::string_view, const Tensor*> by_name;
  for (const Field& field : tensors) {
    if (!tensor_of(field).defined()) continue;
    TENON_CHECK(by_name.emplace(field.name, &tensor_of(field)).first->second == &tensor_of(field),
                "{}: a class and its base class both list a field named '{}'; rename one of the two",
                class_name(module), field.name);
  }
  return tensors;
}

std::string class_name(const Module& module) { return detail::type_name(typeid(module)); }

bool is_built_in(const Module& module) {
  constexpr std::string_view kMangledNamespace = "N5tenon2nn";
  return std::string_view(typeid(module).name()).starts_with(kMangledNamespace);
}

void zero_gradients(TensorList parameters, bool set_to_none) {
  for (const Tensor& parameter : parameters) {
    if (set_to_none && detail::active_capture != nullptr)
      detail::StepWatcher::before_clearing_gradient(parameter);
    if (!parameter.grad().defined()) continue;
    Tensor& grad = parameter.mutable_grad();
    if (grad.requires_grad()) grad = grad.detach();
    set_to_none ? grad.reset() : static_cast<void>(grad.zero_());
  }
}

Module::Module() noexcept { enter_member(*this, nullptr); }

Module::Module(Module&& other) noexcept {
  enter_member(*this, &other);
  *this = std::move(other);
}

Module::~Module() { detail::remove_member(this); }

Module& Module::operator=(Module&& other) noexcept {
  hooks_ = std::exchange(other.hooks_, nullptr);
  has_hook_list_ = other.has_hook_list_.exchange(false);
  training_ = other.training_;
  channels_last_ = other.channels_last_;
  has_buffers_of_rank_ = other.has_buffers_of_rank_;
  return *this;
}

StateDict Module::named_parameters() const { return distinct_tensors(*this, true); }
StateDict Module::named_buffers() const { return distinct_tensors(*this, false); }

std::vector<Tensor> Module::parameters() const { return values_of(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return values_of(named_buffers()); }

std::vector<std::pair<std::string, Module*>> Module::named_modules() {
  checked_modules(*this);
  std::vector<std::pair<std::string, Module*>> named = {{"", this}};
  std::set<const Module*> seen;
  for_each_module([&](const std::string& name, Module& module) {
    if (seen.insert(&module).second) named.emplace_back(name, &module);
  });
  return named;
}

std::vector<std::pair<std::string, const Module*>> Module::named_modules() const {
  const auto named = const_cast<Module&>(*this).named_modules();
  return {named.begin(), named.end()};
}

void Module::for_each_module(const std::function<void(const std::string&, Module&)>& visit) const {
  for (const Field& field : fields_of(*this)) {
    if (!field.module) continue;
    visit(field.name, *field.module);
    field.module->for_each_module(
        [&](const std::string& name, Module& inner) { visit(field.name + "." + name, inner); });
  }
}

void Module::train(bool on) {
  for (Module* module : checked_modules(*this)) module->training_ = on;
}

bool Module::is_training() const {
  if (detail::active_capture != nullptr) {
    detail::active_capture->add_check([address = this, name = class_name(*this), captured = training_] {
      TENON_CHECK(mode_at(address).value_or(captured) == captured,
                  "a {} was in {} mode when the step was captured, and its mode has changed since; switch it "
                  "back, or make a new Graph",
                  name, captured ? "training" : "evaluation");
    });
  }
  return training_;
}

void Module::to(const TensorOptions& options) {
  TENON_CHECK(is_floating_point(options.dtype()), "Module::to: the dtype must be floating point, got {}",
              options.dtype());
  const std::vector<Module*> modules = checked_modules(*this);
  convert_fields(all_tensors(*this), options);
  const MemoryFormat format = options.memory_format_opt().value_or(MemoryFormat::Preserve);
  if (format == MemoryFormat::Preserve) return;
  for (Module* module : modules) module->channels_last_ = format == MemoryFormat::ChannelsLast;
}

void move_values(Module& module, Device device) {
  Fields fields = all_tensors(module);
  std::erase_if(fields, [](const Field& field) { return tensor_of(field).is_meta(); });
  convert_fields(fields, device);
}

void Module::zero_grad(bool set_to_none) { zero_gradients(parameters(), set_to_none); }

void Module::requires_grad_(bool on) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(on);
}

std::string to_string(const Module& module) { return describe(module, ""); }
std::ostream& operator<<(std::ostream& out, const Module& module) { return out << to_string(module); }

}  // namespace tenon::nn
