#pragma once

#include <map>
#include <string>

#include "tenon/lm/decoder.h"
#include "tenon/lm/example.h"

namespace tenon::lm {

struct PretrainedOptions {
  /// By default, the dtype of the stored weights.
  std::optional<Dtype> dtype = {};
  Device device = kCPU;
  /// The layers are quantised one by one as they are read. The embedding, `v_proj` and `lm_head` take 8 bits
  /// in either case.
  nn::Quantization quantize = nn::Quantization::None;
  /// Spreads each layer's experts over these ranks, which must then make every call together.
  distributed::Group expert_group = {};
};

/// A decoder that predicts each next token.
struct CausalLM : nn::Module {
  Config config;
  Decoder model;
  nn::Linear lm_head;
  TENON_FIELDS(model, lm_head)

  /// The folder that the model came from, and the contents of the small files there, such as the tokenizer's.
  std::string name_or_path;
  std::map<std::string, std::string> files;

  /// Loads a folder as Hugging Face publishes it. The model is in evaluation mode.
  static CausalLM from_pretrained(const std::string& folder, const PretrainedOptions& options = {});
  /// Makes a model with random weights.
  explicit CausalLM(Config settings, const distributed::Group& expert_group = {});

  /// From int64 tokens [B,T] to logits [B,T,vocabulary].
  Tensor operator()(const Tensor& tokens, const DecoderOptions& options = {}) const;

  /// Returns the mean cross entropy of each token's label [B,T], as predicted from the tokens before it. It
  /// leaves out labels of -100, and never holds all the logits. Pad shorter rows at their ends.
  Tensor loss(const Tensor& tokens, const Tensor& labels) const;
  /// Returns the same for sequences of any lengths, which are packed into one row without padding.
  Tensor loss(const std::vector<Example>& examples) const;

  /// Writes a folder that `transformers` and from_pretrained load, with the tokenizer's files. Adapters must
  /// be merged first. Quantised weights are written at full width. If the experts are spread, the first rank
  /// writes.
  void save_pretrained(const std::string& folder) const;

  Device device() const { return model.norm.weight.device(); }
  Dtype dtype() const { return model.norm.weight.dtype(); }
  const distributed::Group& expert_group() const { return expert_group_; }

  /// Accepts the names under which the published files hold experts and routers.
  void translate_state(StateDict& state, const std::string& prefix) const override;

 private:
  Tensor for_head(const Tensor& hidden) const;
  /// `targets` has the next token's label in each position of `tokens`.
  Tensor shifted_loss(const Tensor& tokens, const Tensor& targets, const DecoderOptions& options) const;

  distributed::Group expert_group_;
};

}  // namespace tenon::lm
