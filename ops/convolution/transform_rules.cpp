// The direct rules of convolution for `vmap` and `jvp`. Examples that share the filters become more images.
// Examples with filters of their own become more groups.

#include "ops/support/transform_rules.h"

#include "ops.h"

namespace tenon {
namespace {

// [N, B * C, H, W], with the channels of all B examples side by side.
Tensor side_by_side(const Batch& batch, const Tensor& images) {
  return batch.stacked(images).transpose(0, 1).flatten(1, 2);
}

Tensor by_example(const Batch& batch, const Tensor& images) {
  return images.unflatten(1, {batch.size(), -1}).transpose(0, 1);
}

Tensor batched_conv2d(const Batch& batch, const Tensor& input, const Tensor& weight,
                      const OptionalTensor& bias, const Window& window, int64_t groups) {
  if (!batch.varies(weight) && !batch.varies(bias))
    return op::conv2d(batch.folded(input), weight, bias, window, groups);
  if (batch.size() == 0) return {};
  return by_example(batch, op::conv2d(side_by_side(batch, input), batch.folded(weight), batch.folded(bias),
                                      window, groups * batch.size()));
}

Tensor batched_input_grad(const Batch& batch, const Tensor& grad, const Tensor& weight, IntArrayRef sizes,
                          const Window& window, int64_t groups) {
  if (!batch.varies(weight))
    return op::conv2d_input_grad(batch.folded(grad), weight, with_size(sizes, 0, batch.size() * sizes[0]),
                                 window, groups);
  if (batch.size() == 0) return {};
  return by_example(batch, op::conv2d_input_grad(side_by_side(batch, grad), batch.folded(weight),
                                                 with_size(sizes, 1, batch.size() * sizes[1]), window,
                                                 groups * batch.size()));
}

Tensor batched_weight_grad(const Batch& batch, const Tensor& grad, const Tensor& input, const Window& window,
                           int64_t groups) {
  if (batch.size() == 0) return {};
  return op::conv2d_weight_grad(side_by_side(batch, grad), side_by_side(batch, input), window,
                                groups * batch.size());
}

Tensor conv2d_tangent(const Tangents& tangents, const Tensor& input, const Tensor& weight,
                      const OptionalTensor& bias, const Window& window, int64_t groups) {
  const Tensor dx = tangents.of(input);
  const Tensor dw = tangents.of(weight);
  const Tensor db = tangents.of(bias);
  if (!dw.defined()) return dx.defined() ? op::conv2d(dx, weight, db, window, groups) : db.view({-1, 1, 1});
  return plus(op::conv2d(input, dw, db, window, groups),
              dx.defined() ? op::conv2d(dx, weight, {}, window, groups) : dx);
}

}  // namespace

void add_convolution_transform_rules() {
  op::conv2d.add_batch_rule(batched_conv2d).add_tangent_rule(conv2d_tangent);
  op::conv2d_input_grad.add_batch_rule(batched_input_grad).add_tangent_rule(kBilinear<op::conv2d_input_grad>);
  op::conv2d_weight_grad.add_batch_rule(batched_weight_grad)
      .add_tangent_rule(kBilinear<op::conv2d_weight_grad>);
}

}  // namespace tenon
