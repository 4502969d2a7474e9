// The direct rules of attention for `vmap`. The examples become more heads. With dropout the reference runs,
// since its draws follow the policy of the vmap.

#include "ops/support/transform_rules.h"

#include "ops.h"

namespace tenon {

void add_attention_transform_rules() {
  op::attention.add_batch_rule([](const Batch& batch, const Tensor& query, const Tensor& key,
                                  const Tensor& value, const OptionalTensor& mask, double dropout_p,
                                  auto... rest) {
    if (dropout_p > 0) return op::TensorTriple();
    return op::attention(batch.stacked(query), batch.stacked(key), batch.stacked(value), batch.stacked(mask),
                         0, rest...);
  });
  op::attention_backward.add_batch_rule([](const Batch& batch, const Tensor& grad, const Tensor& query,
                                           const Tensor& key, const Tensor& value, const OptionalTensor& mask,
                                           const Tensor& output, const Tensor& statistics, double dropout_p,
                                           auto... rest) {
    if (dropout_p > 0) return std::vector<Tensor>();
    return op::attention_backward(batch.stacked(grad), batch.stacked(query), batch.stacked(key),
                                  batch.stacked(value), batch.stacked(mask), batch.stacked(output),
                                  batch.stacked(statistics), 0, rest...);
  });
}

}  // namespace tenon
