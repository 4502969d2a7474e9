// LoRA adapters in the files of `peft`: adapter_config.json and adapter_model.safetensors.
#pragma once

#include <string>

#include "tenon/lm/causal_lm.h"

namespace tenon::lm {

/// Writes the adapters that nn::add_lora or load_adapter gave the model. If its experts are spread, all their
/// ranks must call this function, and the first one writes.
void save_adapter(const CausalLM& model, const std::string& folder);

/// Replaces the model's adapters by those in `folder`, and leaves only them trainable. Throws, and changes
/// nothing, if they do not fit the model or use a setting that is not implemented.
void load_adapter(CausalLM& model, const std::string& folder);

}  // namespace tenon::lm
