// Attention, and the position embedding that goes with it. See docs/transformers.md.
#pragma once

#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// softmax(query keyᵀ * scale + mask) value, for a query [..., L, E], key [..., S, E] and value [..., S, Ev].
/// The leading dimensions broadcast. Except in float64, the [L, S] weights are never held whole.
///
/// `attn_mask` broadcasts to [..., L, S]. A bool mask is true where a query may see a key, and a float mask
/// is added to the scores. `is_causal` lets query i see keys 0 to i. A query that sees nothing gives zeros.
/// `scale` defaults to 1 / sqrt(E). With `enable_gqa`, consecutive query heads (dimension -3) share a head of
/// the key and the value.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask = {}, double dropout_p = 0.0,
                                    bool is_causal = false, std::optional<double> scale = std::nullopt,
                                    bool enable_gqa = false);

/// The angles of rotary_embedding, and which features it pairs.
struct RotaryEmbeddingOptions {
  double base = 10000;
  /// The position of the first row.
  int64_t offset = 0;
  /// Pair i is features 2i and 2i + 1, instead of i and i + D / 2.
  bool interleaved = false;
};

/// Turns pair i of row t of `x` [..., T, D] by the angle (offset + t) * base^(-2i / D). D must be even.
Tensor rotary_embedding(const Tensor& x, const RotaryEmbeddingOptions& options = {});

}  // namespace tenon
