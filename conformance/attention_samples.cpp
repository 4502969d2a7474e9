// Samples for attention, the rotary embedding and the fused cross entropy.

#include "ops/attention/ops.h"
#include "ops/loss/ops.h"
#include "samples.h"

namespace tenon::detail {
namespace {

// Small values, since the walk rounds the saved statistics to 16 bits along with everything else.
Tensor modest(IntArrayRef sizes) { return (randn(sizes, kFloat64) / 2).requires_grad_(); }

void add_attention(SampleTable& table, const Tensor& query, const Tensor& key, const Tensor& value,
                   const Tensor& mask, double dropout_p, bool causal) {
  const RandomStream stream{.key = 5, .offset = 3};
  const NoGradGuard no_grad;
  const auto [output, statistics, unrounded] =
      op::attention(query, key, value, mask, dropout_p, causal, 0.7, stream, false);
  table.add("scaled_dot_product_attention", {query, key, value, mask, dropout_p, causal, 0.7, stream, true});
  table.add("scaled_dot_product_attention",
            {query.detach(), key.detach(), value.detach(), mask.defined() ? mask.detach() : mask, dropout_p,
             causal, 0.7, stream, false});
  table.add("scaled_dot_product_attention_backward",
            {modest(output.sizes()), query, key, value, mask, output, statistics, dropout_p, causal, 0.7,
             stream, mask.defined() && mask.requires_grad()});
}

void add_cross_entropy(SampleTable& table, const Tensor& logits, const Tensor& target, const Tensor& weight,
                       Reduction reduction, double smoothing) {
  const NoGradGuard no_grad;
  const auto [loss, statistics, total] = op::cross_entropy(logits, target, weight, 1, reduction, smoothing);
  table.add("cross_entropy", {logits, target, weight, 1, reduction, smoothing});
  table.add("cross_entropy_backward",
            {modest(loss.sizes()), logits, target, weight, statistics, total, 1, reduction, smoothing});
}

}  // namespace

void add_attention_samples(SampleTable& table) {
  const Tensor blind_first_query = tensor({{0, 0, 0}, {1, 0, 1}}, kBool);
  add_attention(table, modest({5, 2}), modest({3, 2}), modest({3, 1}), {}, 0, true);
  add_attention(table, modest({2, 3}), modest({3, 3}), modest({3, 2}), blind_first_query, 0, false);
  add_attention(table, modest({2, 2, 1}), modest({2, 3, 1}), modest({2, 3, 1}), modest({2, 1, 3}), 0.3,
                false);
  add_attention(table, modest({2, 2}), modest({3, 2}), modest({3, 2}), modest({2, 3}), 0, true);
  add_attention(table, modest({2, 0}), modest({3, 0}), modest({3, 2}), {}, 0, false);
  add_attention(table, modest({2, 2}), modest({0, 2}), modest({0, 2}), {}, 0, false);
  add_attention(table, modest({0, 2, 2}), modest({0, 3, 2}), modest({0, 3, 2}), {}, 0.5, true);

  table.add("rotary_embedding", {variable({2, 3, 4}), 10000, 0, false, false});
  table.add("rotary_embedding", {variable({3, 10}), 50, 62, true, false});
  table.add("rotary_embedding", {variable({2, 1, 2, 6}), 0.5, -1, false, true});
  table.add("rotary_embedding", {variable({0, 4}), 10000, 0, false, false});
  table.add("rotary_embedding", {variable({2, 0}), 10000, 0, true, false});

  const Tensor weight = tensor({0.5, 2.0, 1.25}, kFloat64);
  add_cross_entropy(table, modest({3, 11}), tensor({10, 1, 4}), {}, Reduction::Mean, 0);
  add_cross_entropy(table, modest({4, 3}), tensor({0, 2, 1, 2}), weight, Reduction::Mean, 0.2);
  add_cross_entropy(table, modest({3, 3}), tensor({1, 2, 0}), weight, Reduction::None, 0);
  add_cross_entropy(table, modest({2, 3}), tensor({0, 2}), {}, Reduction::Sum, 0.1);
  add_cross_entropy(table, modest({0, 3}), randint(3, {0}), {}, Reduction::Sum, 0);
}

}  // namespace tenon::detail
