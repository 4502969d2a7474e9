#include "tenon/nn/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "layer_support.h"
#include "tenon/autocast.h"
#include "tenon/nn/init.h"

namespace tenon::nn {
namespace {

using ForwardOptions = MultiheadAttentionForwardOptions;
using Triple = std::array<Tensor, 3>;  // of the query, the key and the value

int64_t checked_head_dim(int64_t embed_dim, int64_t num_heads) {
  TENON_CHECK(embed_dim > 0 && num_heads > 0 && embed_dim % num_heads == 0,
              "MultiheadAttention: embed_dim must be a positive multiple of num_heads, got {} and {}",
              embed_dim, num_heads);
  return embed_dim / num_heads;
}

std::string expected_shapes(const MultiheadAttention& module) {
  const char* keys = module.batch_first ? "N,S" : "S,N";
  return message(
      "a query [{},{}], a key [{},{}] and a value [{},{}]",
      {module.batch_first ? "N,L" : "L,N", module.embed_dim, keys, module.kdim, keys, module.vdim});
}

void check_inputs(const MultiheadAttention& module, const Triple& inputs) {
  const auto& [query, key, value] = inputs;
  TENON_CHECK(query.defined() && key.defined() && value.defined(),
              "the query, the key and the value must not be undefined tensors");
  const int64_t rank = query.dim();
  const int64_t batch_dim = module.batch_first ? 0 : 1;
  TENON_CHECK((rank == 2 || rank == 3) && key.dim() == rank && value.dim() == rank &&
                  query.size(-1) == module.embed_dim && key.size(-1) == module.kdim &&
                  value.size(-1) == module.vdim &&
                  key.sizes().slice(0, rank - 1) == value.sizes().slice(0, rank - 1) &&
                  (rank == 2 || query.size(batch_dim) == key.size(batch_dim)),
              "expected {}, with or without the batch dimension N, got {}, {} and {}",
              expected_shapes(module), query.sizes(), key.sizes(), value.sizes());
}

// Neighbours among the three that are one tensor go through one product.
Triple projected(const MultiheadAttention& module, const Triple& inputs) {
  const bool packed = module.in_proj_weight.defined();
  const Triple own_weights = {module.q_proj_weight, module.k_proj_weight, module.v_proj_weight};
  Triple results;
  for (int64_t first = 0, count = 0; first < 3; first += count) {
    count = 1;
    while (packed && first + count < 3 && inputs[first + count].is_same(inputs[first])) ++count;
    const auto part = [&](const Tensor& whole) {
      if (!whole.defined() || count == 3) return whole;
      return whole.narrow(0, first * module.embed_dim, count * module.embed_dim);
    };
    const Tensor joint = linear(inputs[first], packed ? part(module.in_proj_weight) : own_weights[first],
                                part(module.in_proj_bias));
    std::ranges::copy(count == 1 ? std::vector{joint} : joint.chunk(count, -1), results.begin() + first);
  }
  return results;
}

// From the caller's layout to [N, length, features].
Tensor batch_leading(const MultiheadAttention& module, const Tensor& x) {
  if (x.dim() == 2) return x.unsqueeze(0);
  return module.batch_first ? x : x.transpose(0, 1);
}

// [N, heads, length, head_dim]
Tensor heads_of(const MultiheadAttention& module, const Tensor& x) {
  return x.unflatten(2, {module.num_heads, module.head_dim}).transpose(1, 2);
}

Tensor with_appended_rows(const MultiheadAttention& module, Tensor x, const Tensor& learned) {
  if (learned.defined()) x = cat({x, learned.expand({x.size(0), 1, -1})}, 1);
  return module.add_zero_attn ? constant_pad_nd(x, {0, 0, 0, 1}) : x;
}

Tensor additive(const char* name, const Tensor& mask, const Tensor& like) {
  if (mask.dtype() == kBool) return where(mask, -INFINITY, like.new_zeros({}));
  TENON_CHECK(mask.is_floating_point(), "'{}' must be bool or floating point, got {}", name, mask.dtype());
  return mask;
}

// What the masks add to the scores of `queries` [N, heads, L, head_dim] against `length` keys, if anything.
Tensor merged_mask(const Tensor& attn_mask, const Tensor& padding, const Tensor& queries, int64_t length,
                   bool batched) {
  const int64_t batch = queries.size(0);
  Tensor mask;
  if (attn_mask.defined()) {
    const DimVector each = {batch * queries.size(1), queries.size(2), length};
    const IntArrayRef shared = IntArrayRef(each).slice(1);
    TENON_CHECK(attn_mask.sizes() == shared || attn_mask.sizes() == each,
                "'attn_mask' must have shape {} or {}, got {}", shared, each, attn_mask.sizes());
    mask = additive("attn_mask", attn_mask, queries);
    if (mask.dim() == 3) mask = mask.unflatten(0, {batch, queries.size(1)});
  }
  if (!padding.defined()) return mask;
  const DimVector expected = batched ? DimVector{batch, length} : DimVector{length};
  TENON_CHECK(padding.sizes() == expected, "'key_padding_mask' must have shape {}, got {}", expected,
              padding.sizes());
  const Tensor by_key = additive("key_padding_mask", padding, queries).reshape({batch, 1, 1, length});
  return mask.defined() ? mask + by_key : by_key;
}

// A query that sees nothing gets weights of 0, as in the fused operator.
Tensor masked_softmax(const Tensor& scores, const Tensor& mask) {
  const Tensor is_blind = (mask == -INFINITY).all(-1, true);
  return (scores + mask.masked_fill(is_blind, 0).to(scores.dtype())).softmax(-1).masked_fill(is_blind, 0);
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : embed_dim(embed_dim),
      kdim(options.kdim.value_or(embed_dim)),
      vdim(options.vdim.value_or(embed_dim)),
      num_heads(num_heads),
      head_dim(checked_head_dim(embed_dim, num_heads)),
      dropout(options.dropout),
      add_zero_attn(options.add_zero_attn),
      batch_first(options.batch_first),
      out_proj(embed_dim, embed_dim, {.bias = options.bias}) {
  TENON_CHECK(kdim >= 0 && vdim >= 0, "MultiheadAttention: kdim and vdim must not be negative, got {} and {}",
              kdim, vdim);
  TENON_CHECK(dropout >= 0 && dropout <= 1, "MultiheadAttention: dropout must be from 0 to 1, got {}",
              dropout);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = Parameter(empty({3 * embed_dim, embed_dim}));
  } else {
    q_proj_weight = Parameter(empty({embed_dim, embed_dim}));
    k_proj_weight = Parameter(empty({embed_dim, kdim}));
    v_proj_weight = Parameter(empty({embed_dim, vdim}));
  }
  if (options.bias) in_proj_bias = Parameter(empty({3 * embed_dim}));
  if (options.add_bias_kv) {
    bias_k = Parameter(empty({1, 1, embed_dim}));
    bias_v = Parameter(empty({1, 1, embed_dim}));
  }
  reset_parameters();
}

void MultiheadAttention::reset_parameters() {
  const NoGradGuard no_grad;
  for (const Parameter& weight : {in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight}) {
    if (weight.defined()) init::xavier_uniform_(weight);
  }
  for (const Parameter& bias : {in_proj_bias, out_proj.bias}) {
    if (bias.defined()) bias.zero_();
  }
  for (const Parameter& row : {bias_k, bias_v}) {
    if (row.defined()) init::xavier_normal_(row);
  }
}

std::tuple<Tensor, Tensor> MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                                          const Tensor& value,
                                                          const ForwardOptions& options) const try {
  const Triple inputs = {query, key, value};
  check_inputs(*this, inputs);
  TENON_CHECK(!options.is_causal || options.attn_mask.defined(),
              "is_causal is only a hint that 'attn_mask' is causal, so pass the mask too, such as ones({{L, "
              "S}}, kBool).triu(1)");
  const bool batched = query.dim() == 3;
  Triple rows = projected(*this, inputs);
  for (Tensor& each : rows) each = batch_leading(*this, each);
  const int64_t length = rows[1].size(1);
  const Tensor q = heads_of(*this, rows[0]);
  const Tensor k = heads_of(*this, with_appended_rows(*this, rows[1], bias_k));
  const Tensor v = heads_of(*this, with_appended_rows(*this, rows[2], bias_v));

  const bool causal = options.is_causal && !options.need_weights && !options.key_padding_mask.defined();
  Tensor mask =
      causal ? Tensor() : merged_mask(options.attn_mask, options.key_padding_mask, q, length, batched);
  if (mask.defined() && k.size(2) > length) mask = constant_pad_nd(mask, {0, k.size(2) - length});

  const double p = is_training() ? dropout : 0;
  Tensor attended;
  Tensor weights;
  if (options.need_weights) {
    TENON_CHECK(!mask.defined() || mask.dtype() == q.dtype() || autocast_dtype() != kFloat32,
                "a floating-point mask must have the query's dtype, {}, got {}", q.dtype(), mask.dtype());
    const Tensor scores = (q / std::sqrt(static_cast<double>(head_dim))).matmul(k.mT());
    weights = tenon::dropout(mask.defined() ? masked_softmax(scores, mask) : scores.softmax(-1), p, true);
    attended = weights.matmul(v);
    if (options.average_attn_weights) weights = weights.mean(1);
    if (!batched) weights = weights.squeeze(0);
  } else {
    attended = scaled_dot_product_attention(q, k, v, mask, p, causal);
  }
  const Tensor joined = batch_first || !batched ? attended.transpose(1, 2) : attended.permute({2, 0, 1, 3});
  return {reported(out_proj(joined.reshape(query.sizes()))), weights};
} catch (...) {
  detail::rethrow_in("MultiheadAttention");
}

}  // namespace tenon::nn
