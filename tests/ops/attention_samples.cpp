// Samples for attention, the rotary embedding and the fused cross entropy.

#include "attention_ops.h"
#include "checks.h"
#include "samples.h"

namespace tenon::test {
namespace {

using Table = std::map<std::string, OpSamples>;

void add(Table& table, const std::string& name, const Sample& sample) {
  table["tenon::" + name].samples.push_back(sample);
}

// Small values, since the walk rounds the saved statistics to 16 bits along with everything else.
Tensor modest(IntArrayRef sizes) { return (randn(sizes, kFloat64) / 2).requires_grad_(); }

void add_attention(Table& table, const Tensor& query, const Tensor& key, const Tensor& value,
                   const Tensor& mask, double dropout_p, bool causal) {
  const RandomStream stream{.key = 5, .offset = 3};
  const NoGradGuard no_grad;
  const auto [output, statistics] = op::attention(query, key, value, mask, dropout_p, causal, 0.7, stream);
  add(table, "scaled_dot_product_attention", {query, key, value, mask, dropout_p, causal, 0.7, stream});
  add(table, "scaled_dot_product_attention_backward",
      {modest(output.sizes()), query, key, value, mask, output, statistics, dropout_p, causal, 0.7, stream,
       mask.defined() && mask.requires_grad()});
}

}  // namespace

void add_attention_samples(Table& table) {
  const Tensor blind_first_query = tensor({{0, 0, 0}, {1, 0, 1}}, kBool);
  add_attention(table, modest({5, 2}), modest({3, 2}), modest({3, 1}), {}, 0, true);
  add_attention(table, modest({2, 3}), modest({3, 3}), modest({3, 2}), blind_first_query, 0, false);
  add_attention(table, modest({2, 2, 1}), modest({2, 3, 1}), modest({2, 3, 1}), modest({2, 1, 3}), 0.3,
                false);
  add_attention(table, modest({2, 2}), modest({3, 2}), modest({3, 2}), modest({2, 3}), 0, true);
  add_attention(table, modest({2, 0}), modest({3, 0}), modest({3, 2}), {}, 0, false);
  add_attention(table, modest({2, 2}), modest({0, 2}), modest({0, 2}), {}, 0, false);
  add_attention(table, modest({0, 2, 2}), modest({0, 3, 2}), modest({0, 3, 2}), {}, 0.5, true);
}

}  // namespace tenon::test
