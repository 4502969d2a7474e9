#include "tenon/nn/quantize.h"

#include <algorithm>
#include <map>

#include "nn/src/distributed/sharding.h"
#include "nn/src/layers/layer_support.h"
#include "tenon/nn/linear.h"
#include "tenon/nn/weight_slots.h"

namespace tenon::nn {
namespace {

bool is_embedding(const WeightSlot& slot) { return slot.kind == WeightSlot::Kind::Embedding; }

void check_can_quantize(const WeightSlot& slot) {
  TENON_CHECK(detail::sharding_of(*slot.weight) == nullptr,
              "'{}' is spread over several ranks, and such experts cannot be quantised", slot.name);
  TENON_CHECK(!is_embedding(slot) || !static_cast<const Embedding*>(slot.owner)->max_norm,
              "the embedding '{}' has a max_norm, so it writes to its weight, and cannot be quantised",
              slot.name);
}

}  // namespace

QuantizedWeight::QuantizedWeight(const Tensor& weight, Quantization quantization)
    : sizes(weight.sizes().vec()) {
  const QuantizedTensor rounded = quantize_weight(weight.detach(), quantization);
  codes = rounded.codes;
  scales = Buffer(rounded.scales, {.keeps_dtype = true});
  // No file holds the marker, so it must not wait on kMeta for one.
  dtype_marker =
      Buffer(empty({0}, weight.options().device(weight.is_meta() ? Device(kCPU) : weight.device())),
             {.persistent = false});
}

QuantizedWeight QuantizedWeight::share() const {
  QuantizedWeight copy;
  copy.codes = codes;
  copy.scales = scales;
  copy.dtype_marker = dtype_marker;
  copy.sizes = sizes;
  copy.round_inputs = round_inputs;
  return copy;
}

void QuantizedWeight::quantize_entry(StateDict& state, const std::string& key,
                                     const std::string& prefix) const {
  if (!state.contains(key) || !state.at(key).defined() || state.contains(prefix + "codes")) return;
  const Tensor weight = state.at(key);
  TENON_CHECK(weight.sizes() == IntArrayRef(sizes) && weight.is_floating_point(),
              "'{}' is {} of shape {}, but the module needs floating-point values of shape {}", key,
              weight.dtype(), weight.sizes(), IntArrayRef(sizes));
  const QuantizedTensor rounded = quantize_weight(weight.detach(), quantization());
  state[prefix + "codes"] = rounded.codes;
  state[prefix + "scales"] = rounded.scales;
  state.erase(key);
}

std::string QuantizedWeight::extra_repr() const {
  return quantization() == Quantization::Int8 ? "int8" : "int4";
}

void quantize(Module& module, Quantization quantization, const QuantizeOptions& options) try {
  if (quantization == Quantization::None) return;
  std::map<const void*, std::vector<WeightSlot>> tied;
  for (const WeightSlot& slot : weight_slots(module)) {
    if (slot.quantized != nullptr && slot.weight->defined()) tied[&slot.weight->impl()].push_back(slot);
  }
  if (!options.embeddings)
    std::erase_if(tied, [](const auto& entry) { return std::ranges::all_of(entry.second, is_embedding); });
  TENON_CHECK(!tied.empty(),
              "the module holds no Linear layer or SwiGLUExperts whose weights are at full width");
  for (const auto& entry : tied) std::ranges::for_each(entry.second, check_can_quantize);

  for (const auto& entry : tied) {
    const std::vector<WeightSlot>& slots = entry.second;
    QuantizedWeight rounded(*slots[0].weight,
                            std::ranges::any_of(slots, is_embedding) ? Quantization::Int8 : quantization);
    rounded.round_inputs = options.round_inputs;
    for (const WeightSlot& slot : slots) {
      slot.quantized->emplace(rounded.share()).train(slot.owner->is_training());
      *slot.weight = Parameter();
    }
  }
} catch (...) {
  detail::rethrow_in("quantize");
}

}  // namespace tenon::nn
