#include "tenon/lm/decoder.h"

#include <tenon/ops.h>
#include <tenon/saved_tensors.h>

#include <algorithm>
#include <numeric>

#include "families.h"

namespace tenon::lm {
namespace {

std::unique_ptr<nn::Module> make_dense(const Config& config) {
  auto dense = std::make_unique<nn::SwiGLU>(config.hidden_size, config.intermediate_size);
  if (!config.mlp_bias) return dense;
  for (nn::Linear* layer : {&dense->gate_proj, &dense->up_proj, &dense->down_proj})
    layer->bias = nn::Parameter(zeros({layer->out_features}));
  return dense;
}

std::unique_ptr<nn::Module> make_experts(const Config& config, const distributed::Group& group) {
  // A softmax over all the experts that is normalised again after top-k equals a softmax after top-k.
  return std::make_unique<nn::MoE>(
      config.hidden_size, config.moe_intermediate_size, config.num_experts,
      nn::MoEOptions{
          .top_k = config.num_experts_per_tok,
          .scoring = config.norm_topk_prob ? nn::Scoring::SoftmaxAfterTopK : nn::Scoring::SoftmaxBeforeTopK,
          .expert_group = group,
          .allow_constant_weight = true});
}

void check_call(const Tensor& tokens, const DecoderOptions& options) {
  TENON_CHECK(tokens.defined(), "the tokens are an undefined tensor");
  TENON_CHECK(
      tokens.dim() == 2 && tokens.numel() > 0 && (tokens.dtype() == kInt64 || tokens.dtype() == kInt32),
      "the tokens must be int64 [B,T] with at least one token, got {} of shape {}", tokens.dtype(),
      tokens.sizes());
  TENON_CHECK(!options.cache || options.cache->length >= 0, "the cache's length must not be negative, got {}",
              options.cache->length);
  if (options.lengths.empty()) return;
  TENON_CHECK(!options.cache && !options.only_last, "packed sequences can use neither a cache nor only_last");
  const auto fits = [&](int64_t length) { return length > 0 && length <= tokens.size(1); };
  TENON_CHECK(std::ranges::all_of(options.lengths, fits) &&
                  std::reduce(options.lengths.begin(), options.lengths.end()) == tokens.size(1),
              "the lengths must be positive and add up to the {} tokens of a row, got {}", tokens.size(1),
              IntArrayRef(options.lengths));
}

}  // namespace

DecoderLayer::DecoderLayer(const Config& config, size_t layer, const distributed::Group& expert_group)
    : self_attn(config, layer),
      input_layernorm(config.hidden_size, {.eps = config.rms_norm_eps}),
      post_attention_layernorm(config.hidden_size, {.eps = config.rms_norm_eps}),
      residual_multiplier_(config.residual_multiplier),
      jitter_(config.router_jitter_noise),
      has_balance_loss_(config.router_aux_loss_coef != 0) {
  (family_of(config.model_type).experts == ExpertFiles::Granite ? block_sparse_moe : mlp) =
      config.layers[layer].has_experts ? make_experts(config, expert_group) : make_dense(config);
}

std::pair<Tensor, Tensor> DecoderLayer::operator()(Tensor x, const Tensor& rotations,
                                                   const DecoderOptions& options) const {
  const Tensor attended = self_attn(input_layernorm(x), rotations, options);
  x = (options.only_last ? x.slice(1, -1) : x).add(attended, residual_multiplier_);
  Tensor normed = post_attention_layernorm(x);
  const nn::Module& block = mlp ? *mlp : *block_sparse_moe;
  const auto* experts = dynamic_cast<const nn::MoE*>(&block);
  const auto output_with = [&](const Tensor& mixed) {
    return nn::hooked(*this, x.add(mixed, residual_multiplier_));
  };
  if (!experts) return {output_with(dynamic_cast<const nn::SwiGLU&>(block)(normed)), {}};

  // Mixtral's noise reaches the experts too, unlike that of nn::MoE's router.
  if (jitter_ > 0 && is_training()) normed = normed * empty_like(normed).uniform_(1 - jitter_, 1 + jitter_);
  return {output_with((*experts)(normed)),
          has_balance_loss_ ? experts->gate.logits_of(normed.flatten(0, 1)) : Tensor()};
}

Decoder::Decoder(const Config& config, const distributed::Group& expert_group)
    : embed_tokens(config.vocab_size, config.hidden_size, {.padding_idx = config.pad_token_id}),
      norm(config.hidden_size, {.eps = config.rms_norm_eps}),
      rope_frequencies(tensor(config.rope_frequencies, kFloat64), {.persistent = false, .keeps_dtype = true}),
      embedding_multiplier_(config.embedding_multiplier),
      rope_factor_(config.rope_factor) {
  layers.reserve(config.layers.size());
  for (size_t i = 0; i < config.layers.size(); ++i) layers.emplace_back(config, i, expert_group);
}

Tensor Decoder::rotations_for(const Tensor& x, const DecoderOptions& options) const {
  const int64_t first = options.cache ? options.cache->length : 0;
  std::vector<Tensor> positions;
  positions.reserve(options.lengths.size());
  for (const int64_t length : options.lengths) positions.push_back(arange(length, x.device()));
  const Tensor table =
      rotary_table(positions.empty() ? arange(first, first + x.size(1), x.device()) : cat(positions),
                   rope_frequencies, promote_types(x.dtype(), kFloat32));
  return rope_factor_ == 1 ? table : table * rope_factor_;
}

Decoded Decoder::operator()(const Tensor& tokens, const DecoderOptions& options) const {
  check_call(tokens, options);
  if (options.cache) options.cache->layers.resize(layers.size());
  Tensor x = embed_tokens(tokens.to(norm.weight.device()));
  if (embedding_multiplier_ != 1) x = x * embedding_multiplier_;
  const Tensor rotations = rotations_for(x, options);

  Decoded decoded;
  DecoderOptions for_layer = options;
  for (const DecoderLayer& layer : layers) {
    // Every layer but the last feeds the next one's keys.
    for_layer.only_last = options.only_last && &layer == &layers.back() && tokens.size(1) > 1;
    const auto [hidden, router_logits] = recompute && !options.cache && GradMode::is_enabled()
                                             ? autograd::recompute(layer, x, rotations, for_layer)
                                             : layer(x, rotations, for_layer);
    x = hidden;
    if (router_logits.defined()) decoded.router_logits.push_back(router_logits);
  }
  decoded.hidden = nn::hooked(*this, norm(x));
  if (options.cache) options.cache->length += tokens.size(1);
  return decoded;
}

}  // namespace tenon::lm
