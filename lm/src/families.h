// What sets the supported model types apart, beyond the values in their config.json.
#pragma once

#include <string_view>

#include "tenon/lm/config.h"

namespace tenon::lm {

enum class Biases : uint8_t { Never, AlwaysQkv, IfAttentionBias };

/// Which layers a `sliding_window` applies to. "Switched" ones also need `use_sliding_window`.
enum class Sliding : uint8_t { Never, All, AllSwitched, SomeSwitched };

/// How a published file names the tensors of an MoE layer.
enum class ExpertFiles : uint8_t { NoExperts, Mixtral, OneByOne, Granite };

struct Family {
  std::string_view model_type;
  Biases biases = Biases::IfAttentionBias;
  QueryKeyNorm query_key_norm = QueryKeyNorm::None;
  Sliding sliding = Sliding::Never;
  ExpertFiles experts = ExpertFiles::NoExperts;
  // The defaults of `transformers`, for a config.json that leaves these out. A 0 means that there is none.
  int64_t sliding_window = 0;
  int64_t head_dim = 0;
  int64_t num_key_value_heads = 0;
  int64_t num_experts_per_tok = 0;
  int64_t max_position_embeddings = 32768;
  double rms_norm_eps = 1e-6;
  double rope_theta = 1e4;
  double router_aux_loss_coef = 1e-3;
};

/// Throws, and lists the known types, if there is no such family.
const Family& family_of(const std::string& model_type);

}  // namespace tenon::lm
