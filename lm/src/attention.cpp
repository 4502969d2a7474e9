#include <tenon/ops.h>

#include "tenon/lm/decoder.h"

namespace tenon::lm {
namespace {

// Writes `added` [B,heads,T,D] after the first `length` positions of `stored`, and returns all of those.
Tensor appended(Tensor& stored, const Tensor& added, int64_t length) {
  constexpr int64_t kSparePositions = 64;
  const int64_t total = length + added.size(2);
  const bool is_alike = stored.defined() && stored.size(0) == added.size(0) &&
                        stored.size(1) == added.size(1) && stored.size(3) == added.size(3) &&
                        stored.dtype() == added.dtype() && stored.device() == added.device();
  TENON_CHECK(length == 0 || (is_alike && length <= stored.size(2)),
              "the cache does not hold {} tokens of this model, dtype and batch size; start with a new Cache",
              length);
  if (!is_alike || total > stored.size(2)) {
    const Tensor larger =
        added.new_empty({added.size(0), added.size(1), total + total / 4 + kSparePositions, added.size(3)});
    if (length > 0) larger.narrow(2, 0, length).copy_(stored.narrow(2, 0, length));
    stored = larger;
  }
  stored.narrow(2, length, added.size(2)).copy_(added);
  return stored.narrow(2, 0, total);
}

}  // namespace

Attention::Attention(const Config& config, size_t layer)
    : q_proj(config.hidden_size, config.num_attention_heads * config.head_dim, {.bias = config.qkv_bias}),
      k_proj(config.hidden_size, config.num_key_value_heads * config.head_dim, {.bias = config.qkv_bias}),
      v_proj(config.hidden_size, config.num_key_value_heads * config.head_dim, {.bias = config.qkv_bias}),
      o_proj(config.num_attention_heads * config.head_dim, config.hidden_size, {.bias = config.o_bias}),
      layer_(layer),
      head_dim_(config.head_dim),
      scale_(config.attention_multiplier),
      dropout_(config.attention_dropout),
      clip_(config.clip_qkv),
      window_(config.layers.at(layer).sliding_window) {
  if (config.query_key_norm == QueryKeyNorm::None) return;
  const bool by_head = config.query_key_norm == QueryKeyNorm::EachHead;
  q_norm.emplace(by_head ? head_dim_ : q_proj.out_features, nn::RMSNormOptions{.eps = config.rms_norm_eps});
  k_norm.emplace(by_head ? head_dim_ : k_proj.out_features, nn::RMSNormOptions{.eps = config.rms_norm_eps});
}

// From [B,T,heads * D] to [B,heads,T,D].
Tensor Attention::heads_of(Tensor projected, const std::optional<nn::RMSNorm>& norm) const {
  const DimVector sizes = {projected.size(0), projected.size(1), projected.size(2) / head_dim_, head_dim_};
  if (norm) projected = (*norm)(norm->normalized_shape[0] == head_dim_ ? projected.view(sizes) : projected);
  if (clip_) projected = projected.clamp(-*clip_, *clip_);
  return projected.view(sizes).transpose(1, 2);
}

// The queries belong to the last of the keys' positions. The result is [B,T,heads * D].
Tensor Attention::attend(const Tensor& query, Tensor key, Tensor value) const {
  const int64_t queries = query.size(2);
  if (const int64_t unseen = window_ ? key.size(2) - (queries + *window_ - 1) : 0; unseen > 0) {
    key = key.slice(2, unseen);
    value = value.slice(2, unseen);
  }
  const double dropout_p = is_training() ? dropout_ : 0;
  if (queries == 1) {
    // The heads that share a key become that key's queries, so the cache is read once.
    const Tensor grouped =
        query.reshape({query.size(0), key.size(1), query.size(1) / key.size(1), head_dim_});
    return scaled_dot_product_attention(grouped, key, value, {}, dropout_p, false, scale_)
        .reshape({query.size(0), 1, o_proj.in_features});
  }
  const int64_t earlier = key.size(2) - queries;
  Tensor mask;
  if (earlier > 0 || queries > window_.value_or(queries)) {
    mask = query.new_ones({queries, key.size(2)}, kBool).tril(earlier);
    if (window_) mask = mask.triu(earlier - *window_ + 1);
  }
  return scaled_dot_product_attention(query, key, value, mask, dropout_p, !mask.defined(), scale_,
                                      /*enable_gqa*/ true)
      .transpose(1, 2)
      .flatten(2);
}

Tensor Attention::operator()(const Tensor& x, const Tensor& rotations, const DecoderOptions& options) const {
  const Tensor query = rotate_pairs(heads_of(q_proj(x), q_norm), rotations);
  Tensor key = rotate_pairs(heads_of(k_proj(x), k_norm), rotations);
  Tensor value = heads_of(v_proj(x), std::nullopt);
  if (options.cache) {
    Cache::Layer& stored = options.cache->layers.at(layer_);
    key = appended(stored.keys, key, options.cache->length);
    value = appended(stored.values, value, options.cache->length);
  }
  if (options.only_last) return nn::hooked(*this, o_proj(attend(query.slice(2, -1), key, value)));
  if (options.lengths.size() <= 1) return nn::hooked(*this, o_proj(attend(query, key, value)));

  const std::vector<Tensor> keys = key.split_with_sizes(options.lengths, 2);
  const std::vector<Tensor> values = value.split_with_sizes(options.lengths, 2);
  std::vector<Tensor> sequences = query.split_with_sizes(options.lengths, 2);
  for (size_t i = 0; i < sequences.size(); ++i) sequences[i] = attend(sequences[i], keys[i], values[i]);
  return nn::hooked(*this, o_proj(cat(sequences, 1)));
}

}  // namespace tenon::lm
