// Attention and rotary position embedding. See docs/transformers.md.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// Computes `softmax(query keyᵀ * scale + mask) value` for a query [..., L, E], a key [..., S, E] and a value
/// [..., S, Ev], and returns [..., L, Ev]. The leading dimensions broadcast. Except in float64, the full
/// [L, S] matrix of attention weights is never stored.
///
/// `attn_mask` broadcasts to [..., L, S]. A bool mask is true where a query may attend to a key, and a float
/// mask is added to the scores. `is_causal` lets query i attend to keys 0 to i. A fully masked query gives
/// zeros. `scale` defaults to 1 / sqrt(E). With `enable_gqa` (grouped-query attention), consecutive query
/// heads (dimension -3) share one head of the key and the value.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask = {}, double dropout_p = 0.0,
                                    bool is_causal = false, std::optional<double> scale = std::nullopt,
                                    bool enable_gqa = false);

/// The angles of rotary_embedding, and which features it pairs.
struct RotaryEmbeddingOptions {
  double base = 10000;
  /// The position of the first row.
  int64_t offset = 0;
  /// If true, pair i consists of features 2i and 2i + 1. Otherwise it consists of features i and i + D / 2.
  bool interleaved = false;
  /// The angle that each pair turns from one position to the next, [D / 2]. It replaces `base`.
  OptionalTensor frequencies = {};
  /// The position of each row, to which `offset` is added: [T], or [B,T] for an `x` of shape [B, ..., T, D].
  OptionalTensor positions = {};
};

/// Applies rotary position embedding to `x` [..., T, D], and returns the same shape. Feature pair i of row t
/// is rotated by the angle (offset + t) * base^(-2i / D). D must be even.
Tensor rotary_embedding(const Tensor& x, const RotaryEmbeddingOptions& options = {});

/// These two are the halves of rotary_embedding, for a model whose layers all turn by the same angles.
/// rotary_table takes `positions` [..., T] and `frequencies` [D / 2], and returns [..., T, D]: the cosines of
/// each row's angles, and then their sines. rotate_pairs turns `x` [..., T, D] by a table that broadcasts to
/// it. The table gets no gradient.
Tensor rotary_table(const Tensor& positions, const Tensor& frequencies, Dtype dtype = kFloat32);
Tensor rotate_pairs(const Tensor& x, const Tensor& table, bool interleaved = false);

}  // namespace tenon
