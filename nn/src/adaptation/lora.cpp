#include "tenon/nn/lora.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "autograd/src/call/autocasting.h"
#include "core/src/tensor/visit_dtype.h"
#include "nn/src/distributed/sharding.h"
#include "nn/src/layers/layer_support.h"
#include "nn/src/module/module_tree.h"
#include "tenon/nn/weight_slots.h"

namespace tenon::nn {
namespace {

using Kind = WeightSlot::Kind;

void check_settings(int64_t r, double lora_alpha, double lora_dropout) {
  TENON_CHECK(r >= 1 && r <= INT32_MAX, "the rank r must be from 1 to 2^31 - 1, got {}", r);
  TENON_CHECK(std::isfinite(lora_alpha) && lora_alpha != 0, "lora_alpha must be finite and not 0, got {}",
              lora_alpha);
  TENON_CHECK(lora_dropout >= 0 && lora_dropout < 1, "lora_dropout must be at least 0 and below 1, got {}",
              lora_dropout);
}

void initialise_down_projection(const Tensor& a) { initialise_by_fan_in(a.flatten(0, -2), {}); }

bool ends_in(const std::string& path, const std::string& name) {
  return path == name || path.ends_with("." + name);
}

bool matches(const WeightSlot& slot, const std::string& target) {
  if (slot.kind == Kind::Embedding) return false;
  if (slot.kind == Kind::Linear)
    return target == "all-linear" ? !ends_in(slot.name, "lm_head") : ends_in(slot.name, target);
  return target == "experts" || ends_in(slot.name, target) ||
         ends_in(slot.name.substr(0, slot.name.rfind('.')), target);
}

std::string names_to_choose_from(const std::vector<WeightSlot>& slots) {
  std::set<std::string> names;
  for (const WeightSlot& slot : slots) {
    if (slot.kind == Kind::Experts) names.insert("experts");
    if (slot.kind == Kind::Linear)
      names.insert(slot.name.empty() ? "all-linear" : slot.name.substr(slot.name.rfind('.') + 1));
  }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "it holds no Linear layer or experts" : "the names there are " + list;
}

// For each slot, how many times the options' rank it gets: 0, 1, or 2 where it stands for two targets.
std::vector<int64_t> ranks_for(const std::vector<WeightSlot>& slots,
                               const std::vector<std::string>& targets) {
  TENON_CHECK(!targets.empty(), "target_modules is empty; {}", names_to_choose_from(slots));
  const auto is_target = [&](const char* name) { return std::ranges::count(targets, name) > 0; };
  std::vector<int64_t> multiples(slots.size());
  for (const std::string& target : targets) {
    const bool is_half =
        is_target("gate_proj") && is_target("up_proj") && (target == "gate_proj" || target == "up_proj");
    bool found = false;
    for (size_t i = 0; i < slots.size(); ++i) {
      const bool as_half =
          is_half && slots[i].kind == Kind::Experts && ends_in(slots[i].name, "gate_up_proj");
      if (!as_half && !matches(slots[i], target)) continue;
      TENON_CHECK(!*slots[i].adapter, "'{}' has an adapter already; call merge_lora first", slots[i].name);
      multiples[i] = std::max<int64_t>(multiples[i], as_half ? 2 : 1);
      found = true;
    }
    TENON_CHECK(found, "the target '{}' matches nothing in the module; {}", target,
                names_to_choose_from(slots));
  }
  return multiples;
}

// In place, and one matrix at a time, so that a stack needs little more memory.
void add_change(const Tensor& weight, const Tensor& a, const Tensor& b, double scale) {
  if (weight.dim() == 2) return static_cast<void>(weight.copy_(weight.to(a.dtype()).addmm(b, a, 1, scale)));
  for (int64_t e = 0; e < weight.size(0); ++e) add_change(weight[e], a[e], b[e], scale);
}

}  // namespace

LoRA::LoRA(IntArrayRef weight_sizes, int64_t r, double lora_alpha, double lora_dropout,
           const TensorOptions& options)
    : lora_alpha(lora_alpha), lora_dropout(lora_dropout) {
  check_settings(r, lora_alpha, lora_dropout);
  TENON_CHECK(weight_sizes.size() == 2 || weight_sizes.size() == 3,
              "LoRA: the weight must be [out,in] or [E,out,in], got shape {}", weight_sizes);
  DimVector a_sizes = weight_sizes;
  DimVector b_sizes = weight_sizes;
  a_sizes[a_sizes.size() - 2] = b_sizes.back() = r;
  lora_A = Parameter(empty(a_sizes, options));
  lora_B = Parameter(zeros(b_sizes, options));
  const NoGradGuard no_grad;
  initialise_down_projection(lora_A);
}

Tensor LoRA::operator()(const Tensor& input, const Tensor& output, const moe::Routing* routing) const {
  const auto multiply = [&](const Tensor& x, const Tensor& factor) {
    return routing ? moe::grouped_linear(x, factor.to(x.dtype()), *routing) : linear(x, factor.to(x.dtype()));
  };
  const Tensor kept = is_training() && lora_dropout > 0 ? dropout(input, lora_dropout, true) : input;
  return output.add(multiply(multiply(kept, lora_A), lora_B), scale());
}

std::string LoRA::extra_repr() const {
  return message("r={}, lora_alpha={}", {r(), lora_alpha}) +
         setting_if(lora_dropout > 0, "lora_dropout", text(lora_dropout));
}

LoRA& WeightSlot::make_adapter(int64_t r, double lora_alpha, double lora_dropout) const {
  TENON_CHECK(adapter != nullptr, "'{}' is an Embedding, which cannot have an adapter", name);
  const Tensor& stored = *quantized ? static_cast<const Tensor&>((*quantized)->codes) : *weight;
  const Dtype dtype = detail::widened(*quantized ? (*quantized)->dtype_marker.dtype() : weight->dtype());
  LoRA& made = adapter->emplace(
      LoRA(sizes(), r, lora_alpha, lora_dropout, TensorOptions(dtype).device(stored.device())));
  made.train(owner->is_training());
  if (const distributed::Group* group = detail::sharding_of(stored)) {
    detail::mark_sharded(made.lora_A, *group);
    detail::mark_sharded(made.lora_B, *group);
    const NoGradGuard no_grad;
    detail::fill_as_whole(made.lora_A, initialise_down_projection);
  }
  return made;
}

void add_lora(Module& module, const LoraOptions& options) try {
  check_settings(options.r, options.lora_alpha, options.lora_dropout);
  const std::vector<WeightSlot> slots = weight_slots(module);
  const std::vector<int64_t> multiples = ranks_for(slots, options.target_modules);
  module.requires_grad_(false);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (multiples[i] == 0) continue;
    slots[i].make_adapter(options.r * multiples[i], options.lora_alpha * static_cast<double>(multiples[i]),
                          options.lora_dropout);
  }
  LoraParameters(module).requires_grad_(true);
} catch (...) {
  detail::rethrow_in("add_lora");
}

void merge_lora(Module& module) {
  const NoGradGuard no_grad;
  const detail::NoAutocast exact;
  std::map<const void*, int64_t> uses;
  for (const detail::Field& field : all_tensors(module)) ++uses[&tensor_of(field).impl()];
  for (const WeightSlot& slot : weight_slots(module)) {
    if (slot.adapter == nullptr || !*slot.adapter) continue;
    if (*slot.quantized) {
      *slot.weight = Parameter(slot.values(), /*requires_grad*/ false);
      slot.quantized->reset();
    } else if (uses[&slot.weight->impl()]-- > 1) {
      *slot.weight = Parameter(slot.weight->clone(), slot.weight->requires_grad());
    }
    const LoRA& adapter = **slot.adapter;
    const Dtype dtype = detail::widened(slot.weight->dtype());
    add_change(*slot.weight, adapter.lora_A.to(dtype), adapter.lora_B.to(dtype), adapter.scale());
    slot.adapter->reset();
  }
}

LoraParameters::LoraParameters(const Module& model) {
  model.for_each<LoRA>([this](const std::string& /*name*/, const LoRA& adapter) {
    tensors.push_back(adapter.lora_A);
    tensors.push_back(adapter.lora_B);
  });
}

}  // namespace tenon::nn
