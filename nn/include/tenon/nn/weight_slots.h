// The weights of a model that can be quantised or adapted, for code that treats them all alike.
#pragma once

#include <optional>

#include "tenon/nn/lora.h"
#include "tenon/nn/quantize.h"

namespace tenon::nn {

/// The weight of a Linear layer, an Embedding or a TopKRouter, or one of the two weights of SwiGLUExperts. It
/// points into the model.
struct WeightSlot {
  enum class Kind : uint8_t { Linear, Embedding, Experts, Router };

  Kind kind;
  /// The module's path. For experts and routers, the name of the parameter follows.
  std::string name;
  Module* owner;
  /// Exactly one of these two holds the weight. The second is null for a router.
  Parameter* weight;
  std::optional<QuantizedWeight>* quantized;
  /// Null for an Embedding.
  std::optional<LoRA>* adapter;

  bool is_quantized() const { return quantized != nullptr && quantized->has_value(); }
  bool has_adapter() const { return adapter != nullptr && adapter->has_value(); }
  IntArrayRef sizes() const { return is_quantized() ? IntArrayRef((*quantized)->sizes) : weight->sizes(); }
  /// Returns the weight at full width, without the adapter's share.
  Tensor values() const { return is_quantized() ? (*quantized)->dequantized() : weight->detach(); }
  /// Gives the slot a new adapter, in the owner's mode and on its device and ranks.
  LoRA& make_adapter(int64_t r, double lora_alpha, double lora_dropout) const;
};

/// Lists the slots of `module` and of all its sub-modules, in the order of their fields.
std::vector<WeightSlot> weight_slots(const Module& module);

}  // namespace tenon::nn
