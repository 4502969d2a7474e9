// The one decoder behind every supported model. Its fields have the names that `transformers` gives them.
#pragma once

#include <optional>
#include <vector>

#include "tenon/lm/config.h"
#include "tenon/nn/moe.h"
#include "tenon/nn/norms.h"

namespace tenon::lm {

/// The keys and values of the tokens that a model has read, so that it need not read them again.
struct Cache {
  /// Both are [B, key-value heads, capacity, head_dim], and grow as needed.
  struct Layer {
    Tensor keys;
    Tensor values;
  };
  std::vector<Layer> layers;
  /// How many tokens it holds. Lowering this number forgets the last ones.
  int64_t length = 0;
};

/// What one pass through the decoder does beyond reading a plain batch.
struct DecoderOptions {
  /// The tokens continue those in this cache, and are added to it.
  Cache* cache = nullptr;
  /// Each row holds several sequences of these lengths, one after another, which do not see each other.
  std::vector<int64_t> lengths = {};
  /// Only the last position's result is wanted.
  bool only_last = false;
};

struct Attention : nn::Module {
  nn::Linear q_proj;
  nn::Linear k_proj;
  nn::Linear v_proj;
  nn::Linear o_proj;
  std::optional<nn::RMSNorm> q_norm;
  std::optional<nn::RMSNorm> k_norm;
  TENON_FIELDS(q_proj, k_proj, v_proj, o_proj, q_norm, k_norm)

  Attention(const Config& config, size_t layer);
  /// `x` is [B,T,H], and `rotations` come from rotary_table.
  Tensor operator()(const Tensor& x, const Tensor& rotations, const DecoderOptions& options) const;

 private:
  Tensor heads_of(Tensor projected, const std::optional<nn::RMSNorm>& norm) const;
  Tensor attend(const Tensor& query, Tensor key, Tensor value) const;

  size_t layer_;
  int64_t head_dim_;
  double scale_;
  double dropout_;
  std::optional<double> clip_;
  std::optional<int64_t> window_;
};

struct DecoderLayer : nn::Module {
  Attention self_attn;
  /// An nn::SwiGLU or an nn::MoE. A Granite model has the second field in place of the first.
  std::unique_ptr<nn::Module> mlp;
  std::unique_ptr<nn::Module> block_sparse_moe;
  nn::RMSNorm input_layernorm;
  nn::RMSNorm post_attention_layernorm;
  TENON_FIELDS(self_attn, mlp, block_sparse_moe, input_layernorm, post_attention_layernorm)

  DecoderLayer(const Config& config, size_t layer, const distributed::Group& expert_group);
  /// Returns the new hidden states, and the router's logits [B * T, E] if the model has a balance loss.
  std::pair<Tensor, Tensor> operator()(Tensor x, const Tensor& rotations,
                                       const DecoderOptions& options) const;

 private:
  double residual_multiplier_;
  double jitter_;
  bool has_balance_loss_;
};

/// The normalised hidden states [B,T,H], and each MoE layer's router logits if the model has a balance loss.
struct Decoded {
  Tensor hidden;
  std::vector<Tensor> router_logits;
};

struct Decoder : nn::Module {
  nn::Embedding embed_tokens;
  std::vector<DecoderLayer> layers;
  nn::RMSNorm norm;
  nn::Buffer rope_frequencies;
  TENON_FIELDS(embed_tokens, layers, norm, rope_frequencies)

  /// Whether each layer frees its activations, and computes them again in the backward pass. The results are
  /// the same.
  bool recompute = false;

  Decoder(const Config& config, const distributed::Group& expert_group);
  /// `tokens` is int64 [B,T].
  Decoded operator()(const Tensor& tokens, const DecoderOptions& options = {}) const;

 private:
  Tensor rotations_for(const Tensor& x, const DecoderOptions& options) const;

  double embedding_multiplier_;
  double rope_factor_;
};

}  // namespace tenon::lm
