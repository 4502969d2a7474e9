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

bool ends_in(const std::string& path, const std::string& name) {
  return path == name || path.ends_with("." + name);
}

bool matches(const WeightSlot& slot, const std::string& target) {
  if (slot.kind == Kind::Embedding) return false;
  if (target == "all-linear") return slot.kind != Kind::Router && !ends_in(slot.name, "lm_head");
  if (ends_in(slot.name, target)) return true;
  if (slot.kind == Kind::Experts &&
      (target == "experts" || (target == "w2" && ends_in(slot.name, "down_proj"))))
    return true;
  return slot.kind != Kind::Linear && ends_in(slot.name.substr(0, slot.name.rfind('.')), target);
}

// The target that names the other half of the experts' gate_up_proj, in Mixtral's spelling or the usual one.
std::string other_half_of(const std::string& target) {
  for (const auto& [gate, up] : {std::pair{"gate_proj", "up_proj"}, {"w1", "w3"}}) {
    if (target == gate || target == up) return target == gate ? up : gate;
  }
  return {};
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
  std::vector<int64_t> multiples(slots.size());
  for (const std::string& target : targets) {
    const bool is_half = std::ranges::count(targets, other_half_of(target)) > 0;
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
  initialise_by_fan_in(lora_A.flatten(0, -2), {});
}

Tensor LoRA::operator()(const Tensor& input, const Tensor& output, const moe::Routing* routing) const {
  const auto multiply = [&](const Tensor& x, const Tensor& factor) {
    return routing ? moe::grouped_linear(x, factor.to(x.dtype()), *routing) : linear(x, factor.to(x.dtype()));
  };
  const Tensor kept = is_training() && lora_dropout > 0 ? dropout(input, lora_dropout, true) : input;
  return reported(output.add(multiply(multiply(kept, lora_A), lora_B), scale()));
}

std::string LoRA::extra_repr() const {
  return message("r={}, lora_alpha={}", {r(), lora_alpha}) +
         setting_if(lora_dropout > 0, "lora_dropout", text(lora_dropout));
}

LoRA& WeightSlot::make_adapter(int64_t r, double lora_alpha, double lora_dropout) const {
  TENON_CHECK(adapter != nullptr, "'{}' is an Embedding, which cannot have an adapter", name);
  const Tensor& stored = is_quantized() ? static_cast<const Tensor&>((*quantized)->codes) : *weight;
  const Dtype dtype = detail::widened(is_quantized() ? (*quantized)->dtype_marker.dtype() : weight->dtype());
  // Every rank draws the whole of a spread adapter, so that a seed gives the same values on any number of
  // ranks.
  const distributed::Group* group = detail::sharding_of(stored);
  DimVector whole = sizes();
  if (group != nullptr) whole[0] *= group->size();
  LoRA& made = adapter->emplace(
      LoRA(whole, r, lora_alpha, lora_dropout, TensorOptions(dtype).device(stored.device())));
  made.train(owner->is_training());
  for (Parameter* matrix : {&made.lora_A, &made.lora_B}) {
    if (group != nullptr)
      detail::mark_sharded(*matrix = Parameter(group->part_of(matrix->detach()).clone()), *group);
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
    if (!slot.has_adapter()) continue;
    if (slot.is_quantized()) {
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
