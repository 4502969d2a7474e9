#pragma once

#include <optional>
#include <tuple>

#include "tenon/nn/linear.h"

namespace tenon::nn {

struct MultiheadAttentionOptions {
  /// The dropout probability of the attention weights.
  double dropout = 0;
  bool bias = true;
  /// Appends a learned key and value to each sequence.
  bool add_bias_kv = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  /// The number of features of a key and of a value. Both default to `embed_dim`.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  /// If true, the inputs and the output are [N, length, features] instead of [length, N, features].
  bool batch_first = false;
};

/// A float mask is added to the scores. A bool mask is true where attention is *not* allowed, which is the
/// opposite of the convention in scaled_dot_product_attention.
struct MultiheadAttentionForwardOptions {
  /// Masks the padded keys of each sequence, [N, S].
  OptionalTensor key_padding_mask = {};
  /// If false, the returned weights are undefined and the fused operator runs, which is
  /// faster and uses less memory.
  bool need_weights = true;
  /// Masks pairs of a query and a key, [L, S] or [N * num_heads, L, S].
  OptionalTensor attn_mask = {};
  bool average_attn_weights = true;
  /// Promises that `attn_mask` is the causal mask, so that half of the work can be skipped. As in PyTorch,
  /// the keys that `add_bias_kv` and `add_zero_attn` append are then masked too.
  bool is_causal = false;
};

/// Projects the query, key and value, computes attention in `num_heads` heads that split `embed_dim` evenly,
/// and projects the result.
struct MultiheadAttention : Module {
  int64_t embed_dim;
  int64_t kdim;
  int64_t vdim;
  int64_t num_heads;
  int64_t head_dim;
  double dropout;
  bool add_zero_attn;
  bool batch_first;
  /// The packed projection, [3 * embed_dim, embed_dim], which is used if `kdim` and `vdim` equal `embed_dim`.
  /// Otherwise `q_proj_weight`, `k_proj_weight` and `v_proj_weight` are used.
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

  /// Takes a query [L, N, embed_dim], a key [S, N, kdim] and a value [S, N, vdim]. Returns the output
  /// [L, N, embed_dim] and the attention weights, which are [N, L, S] if averaged over the heads and
  /// otherwise [N, num_heads, L, S]. For unbatched inputs, omit N from every shape.
  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const MultiheadAttentionForwardOptions& options = {}) const;

  /// Reinitialises the parameters, except for `out_proj.weight`, as in PyTorch.
  void reset_parameters();
};

}  // namespace tenon::nn
