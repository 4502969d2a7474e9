#pragma once

#include <optional>
#include <tuple>

#include "tenon/nn/linear.h"

namespace tenon::nn {

struct MultiheadAttentionOptions {
  /// Applied to the attention weights.
  double dropout = 0;
  bool bias = true;
  /// Appends a learned key and value to each sequence.
  bool add_bias_kv = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  /// The features of a key and of a value, if not `embed_dim`.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  /// Whether the inputs and the output are [N, length, features].
  bool batch_first = false;
};

/// A float mask is added to the scores. A bool mask is true where attention is *not* allowed, which is the
/// opposite of scaled_dot_product_attention's.
struct MultiheadAttentionForwardOptions {
  /// [N, S]
  OptionalTensor key_padding_mask = {};
  /// With `false` the weights are undefined, and the fused operator runs, which is faster and smaller.
  bool need_weights = true;
  /// [L, S] or [N * num_heads, L, S]
  OptionalTensor attn_mask = {};
  bool average_attn_weights = true;
  /// A promise that `attn_mask` is the causal mask, which lets half of the work be skipped. As in PyTorch, it
  /// then also hides the keys that `add_bias_kv` and `add_zero_attn` append.
  bool is_causal = false;
};

/// Projects query, key and value, attends in `num_heads` equal parts of `embed_dim`, and projects the result.
struct MultiheadAttention : Module {
  int64_t embed_dim;
  int64_t kdim;
  int64_t vdim;
  int64_t num_heads;
  int64_t head_dim;
  double dropout;
  bool add_zero_attn;
  bool batch_first;
  /// [3 * embed_dim, embed_dim] if `kdim` and `vdim` are `embed_dim`. Otherwise there are the next three.
  Parameter in_proj_weight;
  Parameter q_proj_weight;
  Parameter k_proj_weight;
  Parameter v_proj_weight;
  Parameter in_proj_bias;
  Parameter bias_k;
  Parameter bias_v;
  Linear out_proj;
  TENON_FIELDS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v,
               out_proj)

  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  /// From a query [L, N, embed_dim], a key [S, N, kdim] and a value [S, N, vdim], to the output
  /// [L, N, embed_dim] and the weights, [N, L, S] or unaveraged [N, num_heads, L, S]. N may be left out
  /// everywhere.
  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const MultiheadAttentionForwardOptions& options = {}) const;

  /// As in PyTorch, it leaves `out_proj.weight` alone.
  void reset_parameters();
};

}  // namespace tenon::nn
