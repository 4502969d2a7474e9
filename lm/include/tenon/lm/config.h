#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon::lm {

/// Where queries and keys get an RMS norm before they are rotated.
enum class QueryKeyNorm : uint8_t { None, EachHead, AllHeads };

struct LayerConfig {
  /// How many tokens a token sees, itself included. By default it sees all the earlier ones.
  std::optional<int64_t> sliding_window = {};
  bool has_experts = false;
};

/// Everything in which the supported models differ. The names are those of config.json, where it has one.
struct Config {
  /// Reads config.json. A model type or a setting that is not implemented is an error that names it.
  static Config from_pretrained(const std::string& folder);

  std::string model_type;
  int64_t vocab_size = 0;
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  int64_t max_position_embeddings = 0;
  std::vector<LayerConfig> layers;
  double rms_norm_eps = 1e-6;
  bool tie_word_embeddings = false;
  bool mlp_bias = false;
  std::optional<int64_t> pad_token_id;

  int64_t num_attention_heads = 0;
  int64_t num_key_value_heads = 0;
  int64_t head_dim = 0;
  bool qkv_bias = false;
  bool o_bias = false;
  QueryKeyNorm query_key_norm = QueryKeyNorm::None;
  std::optional<double> clip_qkv;
  double attention_dropout = 0;
  /// The rotary embedding's head_dim / 2 frequencies, and the factor on its cosines and sines.
  std::vector<double> rope_frequencies;
  double rope_factor = 1;

  int64_t num_experts = 0;
  int64_t num_experts_per_tok = 0;
  int64_t moe_intermediate_size = 0;
  bool norm_topk_prob = true;
  double router_jitter_noise = 0;
  /// The weight of the balance loss. It is 0 unless config.json sets `output_router_logits`.
  double router_aux_loss_coef = 0;

  double attention_multiplier = 1;
  double embedding_multiplier = 1;
  double residual_multiplier = 1;
  double logits_scaling = 1;
};

}  // namespace tenon::lm
