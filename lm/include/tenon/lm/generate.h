#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tenon/lm/causal_lm.h"

namespace tenon::lm {

/// What one call of generate leaves for the next, which then reads only the part of its prompt that is new.
/// It is valid for one model, for as long as the weights stay the same.
struct PromptCache {
  std::vector<int64_t> tokens;
  Cache cache;
};

/// An option that is left out takes its value from the model's generation_config.json, or else the default in
/// its comment.
struct GenerationOptions {
  /// 20.
  std::optional<int64_t> max_new_tokens = {};
  /// 0. No end token is chosen before so many tokens have been.
  std::optional<int64_t> min_new_tokens = {};
  /// False, which takes the likeliest token. Sampling draws from the default generator, and uses the next
  /// three options.
  std::optional<bool> do_sample = {};
  /// 1.
  std::optional<double> temperature = {};
  /// 50. Only the likeliest so many tokens are drawn from, or all of them with 0.
  std::optional<int64_t> top_k = {};
  /// 1. Only the likeliest tokens whose probabilities reach this sum are drawn from.
  std::optional<double> top_p = {};
  /// 1. A token that has occurred has its logit divided by this, or multiplied if the logit is negative.
  std::optional<double> repetition_penalty = {};
  /// Those of config.json. Generation stops after any of these tokens.
  std::optional<std::vector<int64_t>> eos_token_id = {};
  /// It is called with each new token, and ends the generation by returning false.
  std::function<bool(int64_t)> on_token = {};
  PromptCache* prompt_cache = nullptr;
};

/// Returns the tokens that continue `prompt`, with the end token if one was chosen. Dropout applies unless
/// the model is in evaluation mode.
std::vector<int64_t> generate(const CausalLM& model, IntArrayRef prompt,
                              const GenerationOptions& options = {});

}  // namespace tenon::lm
