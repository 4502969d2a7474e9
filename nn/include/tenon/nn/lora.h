// Low-rank adaptation (Hu and others, 2021); see docs/fine-tuning.md.
#pragma once

#include <string>
#include <vector>

#include "tenon/moe.h"
#include "tenon/nn/module.h"

namespace tenon::nn {

/// A trainable change `lora_alpha / r * B A` to a frozen weight [out,in], or to each matrix of a stack
/// [E,out,in].
struct LoRA : Module {
  // NOLINTBEGIN(readability-identifier-naming): these are the names that peft uses
  Parameter lora_A;  ///< [r,in] or [E,r,in]
  Parameter lora_B;  ///< [out,r] or [E,out,r]
  // NOLINTEND(readability-identifier-naming)
  TENON_FIELDS(lora_A, lora_B)

  double lora_alpha;
  /// In training, the probability with which each of the adapter's inputs is dropped.
  double lora_dropout;

  /// A starts uniform within ±1 / sqrt(in) and B at zero, so a new adapter changes nothing.
  LoRA(IntArrayRef weight_sizes, int64_t r, double lora_alpha, double lora_dropout,
       const TensorOptions& options);

  int64_t r() const { return lora_A.size(-2); }
  double scale() const { return lora_alpha / static_cast<double>(r()); }

  /// Returns `output`, which the frozen weight made of `input`, plus the adapter's share. The products run in
  /// the input's dtype. A stack needs the routing of its rows.
  Tensor operator()(const Tensor& input, const Tensor& output, const moe::Routing* routing = nullptr) const;
  std::string extra_repr() const override;
};

/// The names and defaults are those of peft's LoraConfig.
struct LoraOptions {
  int64_t r = 8;
  double lora_alpha = 8;
  /// A name matches the Linear layers and routers whose path is that name, or ends in a dot and that name.
  /// "experts" matches both weights of all SwiGLUExperts, and "all-linear" those and every Linear layer but
  /// `lm_head`. docs/fine-tuning.md has the names for one of the experts' weights.
  std::vector<std::string> target_modules = {"q_proj", "v_proj"};
  double lora_dropout = 0;
};

/// Gives each target an adapter, and freezes every parameter that is not an adapter's. The adapters of a
/// 16-bit model are float32. Throws, and changes nothing, if a name matches nothing or a target has an
/// adapter already.
void add_lora(Module& module, const LoraOptions& options = {});

/// Adds each adapter to its weight, and removes the adapter. The weights stay frozen. A quantised weight
/// returns to full width, because rounding it again would erase most of the change. A tied weight gets memory
/// of its own.
void merge_lora(Module& module);

/// The parameters of a model's adapters, and no others. Give this module to a checkpoint or a DataParallel in
/// place of the model, so that they leave the frozen weights alone.
struct LoraParameters : Module {
  std::vector<Parameter> tensors;
  TENON_FIELDS(tensors)

  explicit LoraParameters(const Module& model);
};

}  // namespace tenon::nn
