#include "sample_makers.h"

namespace tenon::detail {
namespace {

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
  table.add("rotate_pairs", {variable({2, 3, 4}), constant({3, 4}), false, false});
  table.add("rotate_pairs", {variable({2, 2, 3, 6}), constant({2, 1, 3, 6}), true, true});
  table.add("rotate_pairs", {variable({3, 10}), constant({10}), false, true});
  table.add("rotate_pairs", {variable({0, 4}), constant({0, 4}), true, false});
}

}  // namespace tenon::detail
