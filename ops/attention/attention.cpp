// Scaled dot-product attention. The public function brings broadcast and grouped heads to one batch shape
// with views, so the operators see a plain list of heads and autograd sums the shared ones' gradients.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/creation/ops.h"
#include "ops/reduction/ops.h"
#include "ops/support/layer_rules.h"
#include "ops/support/transform_rules.h"

namespace tenon {
namespace {

using Optional = OptionalTensor;

DimVector matrices(IntArrayRef batch, int64_t rows, int64_t columns) {
  return joined(batch, {rows, columns});
}

DimVector draw_sizes(const Tensor& query, const Tensor& key) {
  return matrices(batch_of(query), key.size(-2), detail::round_up(query.size(-2), op::kDrawsPerBlock));
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                    double dropout_p) {
  check_floating("query", query);
  check_same_dtype("query", query, "key", key);
  check_same_dtype("query", query, "value", value);
  TENON_CHECK(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2 && query.size(-1) == key.size(-1) &&
                  key.size(-2) == value.size(-2),
              "needs a query [...,L,E], a key [...,S,E] and a value [...,S,Ev], got {}, {} and {}",
              query.sizes(), key.sizes(), value.sizes());
  TENON_CHECK(
      !mask.defined() || mask.dtype() == kBool || mask.dtype() == kFloat32 || mask.dtype() == query.dtype(),
      "the mask must be bool, float32 or the query's {}, got {}", query.dtype(), mask.dtype());
  TENON_CHECK(dropout_p >= 0 && dropout_p <= 1, "dropout_p must be from 0 to 1, got {}", dropout_p);
}

void check_mask_fits(const Tensor& mask, IntArrayRef scores) {
  TENON_CHECK(detail::broadcasts_to(mask.sizes(), scores),
              "a mask of shape {} does not broadcast to the scores' shape {}", mask.sizes(), scores);
}

std::array<TensorSpec, 3> forward_shape(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const Optional& mask, double dropout_p, bool /*is_causal*/,
                                        double /*scale*/, RandomStream /*stream*/, bool keep_unrounded) {
  check_operands(query, key, value, mask, dropout_p);
  const IntArrayRef batch = batch_of(query);
  for (const Tensor* other : std::initializer_list<const Tensor*>{&key, &value, &mask}) {
    TENON_CHECK(!other->defined() || (other->dim() == query.dim() && batch_of(*other) == batch),
                "the key, the value and the mask must have the same leading sizes as the query of shape {}, "
                "got shape {}",
                query.sizes(), other->sizes());
  }
  if (mask.defined()) check_mask_fits(mask, matrices(batch, query.size(-2), key.size(-2)));
  const TensorSpec output = op::rows_like(query, value.size(-1));
  TensorSpec unrounded = output;
  unrounded.dtype = detail::widened(query.dtype());
  unrounded.absent = !keep_unrounded;
  return {output, TensorSpec{.sizes = matrices(batch, query.size(-2), 2), .dtype = unrounded.dtype},
          unrounded};
}

std::vector<TensorSpec> backward_shape(const Tensor& grad, const Tensor& query, const Tensor& key,
                                       const Tensor& value, const Optional& mask, const Tensor& output,
                                       const Tensor& statistics, double dropout_p, bool is_causal,
                                       double scale, RandomStream stream, bool for_mask) {
  const auto forward = forward_shape(query, key, value, mask, dropout_p, is_causal, scale, stream, false);
  check_floating("grad", grad);
  check_sizes("grad", grad, forward[0].sizes);
  check_sizes("output", output, forward[0].sizes);
  check_sizes("statistics", statistics, forward[1].sizes);
  std::vector<TensorSpec> specs;
  for (const Tensor* input : {&query, &key, &value}) specs.push_back(op::rows_like(*input, input->size(-1)));
  specs[0].compute_dtype = query.dtype();
  if (for_mask) {
    TENON_CHECK(mask.defined() && mask.is_floating_point(),
                "only a floating-point mask has a gradient, but the mask is undefined or has another dtype");
    specs.push_back({.sizes = mask.sizes(), .dtype = mask.dtype()});
  }
  return specs;
}

Tensor masked_scores(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal,
                     double scale) {
  Tensor scores = (widen(query) * scale).matmul(widen(key).mT());
  if (mask.defined()) {
    // A bool mask is added too, as in PyTorch, so it does not hide a NaN.
    scores = scores + (mask.dtype() == kBool ? where(mask, scores.new_zeros({}), -INFINITY) : mask);
  }
  if (is_causal) {
    const TensorOptions indices = query.options().dtype(kInt64);
    const Tensor future = arange(key.size(-2), indices) > arange(query.size(-2), indices).unsqueeze(1);
    scores = scores.masked_fill(future, -INFINITY);
  }
  return scores;
}

// The softmax of the masked scores, and its statistics.
op::TensorPair attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal,
                                 double scale) {
  const Tensor scores = masked_scores(query, key, mask, is_causal, scale);
  const Tensor largest = key.size(-2) > 0 ? scores.detach().amax(-1, true) : scores.detach().sum(-1, true);
  const Tensor shift = largest.masked_fill(largest == -INFINITY, 0);
  const Tensor weights = (scores - shift).exp();
  const Tensor total = weights.sum(-1, true);
  return {weights / total.masked_fill(total == 0, 1), cat({shift, total.detach()}, -1)};
}

// `values` [..., L, S] after dropout.
Tensor dropped(const Tensor& values, const Tensor& query, const Tensor& key, double p, RandomStream stream) {
  if (p == 0) return values;
  const Tensor draws = op::uniform(query.new_empty(draw_sizes(query, key), kFloat32), 0, 1, stream);
  return values * (draws.narrow(-1, 0, query.size(-2)).mT() >= p) * op::dropout_scale(p);
}

// Grouped heads repeat their keys with a stride of 0. Given just one of them, matmul copies nothing.
Tensor without_repeated_heads(const Tensor& heads) {
  const bool repeats =
      heads.dim() > 2 && heads.size(-3) > 1 && heads.stride(-3) == 0 && !needs_gradient({&heads});
  return repeats ? heads.narrow(-3, 0, 1) : heads;
}

op::TensorTriple forward_reference(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const Optional& mask, double dropout_p, bool is_causal, double scale,
                                   RandomStream stream, bool keep_unrounded) {
  const auto [weights, statistics] =
      attention_weights(query, without_repeated_heads(key), mask, is_causal, scale);
  const Tensor output =
      dropped(weights, query, key, dropout_p, stream).matmul(widen(without_repeated_heads(value)));
  return {output.to(query.dtype()), statistics, keep_unrounded ? output.detach().clone() : Tensor()};
}

// It starts again from the inputs, so that second derivatives reach them.
std::vector<Tensor> backward_reference(const Tensor& grad, const Tensor& query, const Tensor& key,
                                       const Tensor& value, const Optional& mask, const Tensor& /*output*/,
                                       const Tensor& /*statistics*/, double dropout_p, bool is_causal,
                                       double scale, RandomStream stream, bool for_mask) {
  if (grad.numel() == 0) {  // nothing hangs on the weights, even if they are NaN
    std::vector<Tensor> gradients = {zeros_like(query), zeros_like(key), zeros_like(value)};
    if (for_mask) gradients.push_back(zeros_like(mask));
    return gradients;
  }
  const Tensor weights = std::get<0>(attention_weights(query, key, mask, is_causal, scale));
  const Tensor kept = dropped(weights, query, key, dropout_p, stream);
  const Tensor dy = grad.to(weights.dtype());
  const Tensor shares = kept * dy.matmul(widen(value).mT());
  const Tensor d_scores = shares - weights * shares.sum(-1, true);
  std::vector<Tensor> gradients = {(d_scores.matmul(widen(key)) * scale).to(query.dtype()),
                                   d_scores.mT().matmul(widen(query) * scale).to(query.dtype()),
                                   kept.mT().matmul(dy).to(query.dtype())};
  if (for_mask) gradients.push_back(d_scores.sum_to_size(mask.sizes()).to(mask.dtype()));
  return gradients;
}

op::TensorTriple attention_tangent(const Tangents& tangents, const Tensor& query, const Tensor& key,
                                   const Tensor& value, const Optional& mask, double dropout_p,
                                   bool is_causal, double scale, RandomStream stream,
                                   bool /*keep_unrounded*/) {
  // Only a mask can leave a query with no key, where a plain softmax would give NaN.
  const Tensor weights = mask.defined() ? std::get<0>(attention_weights(query, key, mask, is_causal, scale))
                                        : masked_scores(query, key, mask, is_causal, scale).softmax(-1);
  const auto scores_of = [&](const Tensor& q, const Tensor& k) {
    return q.defined() && k.defined() ? masked_scores(q, k, {}, false, scale) : Tensor();
  };
  const auto mix = [&](const Tensor& shares, const Tensor& values) {
    return shares.defined() && values.defined()
               ? dropped(shares, query, key, dropout_p, stream).matmul(widen(values))
               : Tensor();
  };
  Tensor change =
      plus(plus(scores_of(tangents.of(query), key), scores_of(query, tangents.of(key))), tangents.of(mask));
  if (change.defined()) change = op::softmax_backward(change.to(weights).expand_as(weights), weights, -1);
  return {plus(mix(change, value), mix(weights, tangents.of(value))), {}, {}};
}

Backward attention_gradient(Recorder& recorder, const Tensor& query, const Tensor& key, const Tensor& value,
                            const Optional& mask, double dropout_p, bool is_causal, double scale,
                            RandomStream stream, bool keep_unrounded) {
  recorder.mark_non_differentiable(1);
  if (keep_unrounded) recorder.mark_non_differentiable(2);
  return [=, q = recorder.save(query), k = recorder.save(key), v = recorder.save(value),
          m = recorder.save(mask), output = recorder.save_output(keep_unrounded ? 2 : 0),
          statistics = recorder.save_output(1)](BackwardPass& pass) {
    std::vector<Tensor> gradients =
        op::attention_backward(pass.grad(), pass[q], pass[k], pass[v], pass[m], pass[output],
                               pass[statistics], dropout_p, is_causal, scale, stream, pass.needs(3));
    for (size_t i = 0; i < gradients.size(); ++i) pass.set(i, std::move(gradients[i]));
  };
}

// PyTorch documents a mask together with is_causal as an error, but its fused CPU kernel applies both.
void check_mask_with_causal(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                            double dropout_p, bool enable_gqa) {
  const bool plain_heads = query.dim() == 4 && key.dim() == 4 && key.sizes() == value.sizes() &&
                           query.size(0) == key.size(0) && (enable_gqa || query.size(1) == key.size(1));
  TENON_CHECK(plain_heads && dropout_p == 0 && !mask.requires_grad() && (mask.dim() == 2 || mask.dim() == 4),
              "is_causal can be combined with a mask only if the inputs are [B,H,T,D] with the same B, H and "
              "D, dropout_p is 0, and the mask has 2 or 4 dimensions and needs no gradient; got a query {}, "
              "a key {}, a value {}, a mask {} and dropout_p = {}. Put the causal part into the mask instead",
              query.sizes(), key.sizes(), value.sizes(), mask.sizes(), dropout_p);
}

Tensor with_batch(const Tensor& tensor, IntArrayRef batch) {
  if (!tensor.defined() || (tensor.dim() >= 2 && batch_of(tensor) == batch)) return tensor;
  return tensor.expand(
      matrices(batch, tensor.dim() >= 2 ? tensor.size(-2) : 1, tensor.dim() >= 1 ? tensor.size(-1) : 1));
}

// Checks that groups of query heads can share the heads of `shared`, and gives its sizes as if repeated.
DimVector batch_with_query_heads(const Tensor& shared, const Tensor& query) {
  TENON_CHECK(query.dim() >= 3 && shared.dim() >= 3,
              "enable_gqa needs a query, a key and a value with a dimension of heads, [...,H,T,D], got "
              "shapes {} and {}",
              query.sizes(), shared.sizes());
  const int64_t heads = shared.size(-3);
  TENON_CHECK(heads == query.size(-3) || (heads > 0 && query.size(-3) % heads == 0),
              "with enable_gqa, the {} heads of a key or value must divide the query's {} heads", heads,
              query.size(-3));
  DimVector batch = batch_of(shared);
  batch.back() = query.size(-3);
  return batch;
}

struct Operands {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
};

// Splits the query's heads into [shared heads, group], along which the others broadcast.
Operands in_groups(const Operands& given) {
  const int64_t heads = given.query.size(-3);
  const int64_t shared = heads == 0 ? 0 : std::lcm(given.key.size(-3), given.value.size(-3));
  const auto split = [&](const Tensor& tensor) {
    if (!tensor.defined() || tensor.dim() < 3) return tensor;
    const int64_t own = tensor.size(-3);
    if (own == 1 || own == shared) return tensor.unsqueeze(-3);
    if (own == heads) return tensor.unflatten(-3, {shared, heads / shared});
    return tensor.repeat_interleave(shared / own, -3).unsqueeze(-3);
  };
  return {split(given.query), split(given.key), split(given.value), split(given.mask)};
}

Tensor attend(const Operands& given, double dropout_p, bool is_causal, double scale) {
  const DimVector batch =
      broadcast_shapes(broadcast_shapes(batch_of(given.query), batch_of(given.key)), batch_of(given.value));
  const Tensor query = with_batch(given.query, batch);
  const bool draws = dropout_p > 0 && has_values(query);
  const RandomStream stream =
      draws ? default_generator().reserve(detail::checked_numel(draw_sizes(query, given.key)))
            : RandomStream();
  const bool keep_unrounded =
      query.element_size() == 2 && needs_gradient({&given.query, &given.key, &given.value, &given.mask});
  return std::get<0>(op::attention(query, with_batch(given.key, batch), with_batch(given.value, batch),
                                   with_batch(given.mask, batch), dropout_p, is_causal, scale, stream,
                                   keep_unrounded));
}

}  // namespace

TensorSpec op::rows_like(const Tensor& like, int64_t width) {
  TensorSpec spec{.sizes = like.sizes(), .dtype = like.dtype()};
  spec.sizes.back() = width;
  if (like.is_contiguous()) return spec;
  DimVector order = detail::memory_order(like.sizes(), DimVector(like.strides()));
  int64_t* last = std::ranges::find(order, like.dim() - 1);
  std::rotate(order.begin(), last, last + 1);
  spec.strides = detail::strides_in_order(spec.sizes, order);
  return spec;
}

void declare_attention() {
  op::attention.declare({
      .name = "tenon::scaled_dot_product_attention",
      .arguments = {"query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "stream",
                    "keep_unrounded"},
      .traits = {.random = true},
      .shape = forward_shape,
      .reference = forward_reference,
      .gradient = attention_gradient,
  });
  op::attention.add_tangent_rule(attention_tangent);
  declare_through_reference(op::attention_backward, "tenon::scaled_dot_product_attention_backward",
                            {"grad", "query", "key", "value", "attn_mask", "output", "statistics",
                             "dropout_p", "is_causal", "scale", "stream", "for_mask"},
                            backward_shape, backward_reference, {.random = true});
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa) {
  if (const detail::AutocastAs cast(AutocastClass::Lower); cast)
    return scaled_dot_product_attention(cast(query), cast(key), cast(value), cast(attn_mask), dropout_p,
                                        is_causal, scale, enable_gqa);
  return named("scaled_dot_product_attention", [&] {
    TENON_CHECK(query.defined() && key.defined() && value.defined(),
                "the query, the key and the value must not be undefined tensors");
    check_operands(query, key, value, attn_mask, dropout_p);
    const auto batch_for = [&](const Tensor& shared) {
      return enable_gqa ? batch_with_query_heads(shared, query) : DimVector(batch_of(shared));
    };
    const DimVector score_batch = broadcast_shapes(batch_of(query), batch_for(key));
    broadcast_shapes(score_batch, batch_for(value));
    if (attn_mask.defined()) {
      check_mask_fits(attn_mask, matrices(score_batch, query.size(-2), key.size(-2)));
      if (is_causal) check_mask_with_causal(query, key, value, attn_mask, dropout_p, enable_gqa);
    }
    const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
    const Operands given{query, key, value, attn_mask};
    if (!enable_gqa || (key.size(-3) == query.size(-3) && value.size(-3) == query.size(-3))) {
      return attend(given, dropout_p, is_causal, factor);
    }
    return attend(in_groups(given), dropout_p, is_causal, factor).flatten(-4, -3);
  });
}

}  // namespace tenon
