// The direct rules of pooling and resampling for `vmap` and `jvp`.

#include "ops/support/transform_rules.h"

#include "ops.h"
#include "ops/support/window.h"

namespace tenon {
namespace {

op::TensorPair max_pool_tangent(const Tangents& tangents, const Tensor& input, const Window& window) {
  const Tensor& winner = tangents.output(1);
  Tensor picked = zeros_like(tangents.output(0));
  for_each_tap(window, tangents.of(input), [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
    const Tensor updated = where(outputs(winner) == tap, inputs, outputs(picked));
    if (updated.sizes() == picked.sizes()) {
      picked = updated;
    } else {
      outputs(picked).copy_(updated);
    }
  });
  return {picked, Tensor()};
}

}  // namespace

void add_pooling_transform_rules() {
  op::resample2d.add_batch_rule(kItemByItem<op::resample2d>).add_tangent_rule(kLinear<op::resample2d>);
  op::max_pool2d.add_batch_rule(kItemByItem<op::max_pool2d>).add_tangent_rule(max_pool_tangent);
  op::max_pool2d_backward.add_tangent_rule(kLinear<op::max_pool2d_backward>);
  op::max_pool2d_backward.add_batch_rule([](const Batch& batch, const Tensor& grad, const Tensor& winner,
                                            IntArrayRef sizes, const Window& window) {
    return op::max_pool2d_backward(batch.folded(grad), batch.folded(winner),
                                   with_size(sizes, 0, batch.size() * sizes[0]), window);
  });
}

}  // namespace tenon
