// The direct rules of the reductions for `vmap` and `jvp`.

#include "ops/support/transform_rules.h"

#include "ops.h"

namespace tenon {
namespace {

// Equal extremes share the derivative, as they do the gradient.
Tensor extreme_tangent(const Tangents& tangents, const Tensor& self, IntArrayRef dims, bool keepdim) {
  const Tensor extreme = tangents.output().reshape(reduced_sizes(self.sizes(), dims, true));
  const Tensor chosen = logical_or(self == extreme, self.isnan());
  return where(chosen, tangents.of(self), 0).sum(dims, keepdim) / chosen.sum(dims, keepdim);
}

template <const auto& kOp>
constexpr auto kSoftmaxBackward =
    [](const Batch& batch, const Tensor& grad, const Tensor& output, int64_t dim) {
      return kOp(stacked_vectors(batch, grad), stacked_vectors(batch, output), behind_batch(dim));
    };

}  // namespace

void add_reduction_transform_rules() {
  op::sum.add_batch_rule(kOverDims<op::sum>).add_tangent_rule(kLinear<op::sum>);
  op::amax.add_batch_rule(kOverDims<op::amax>).add_tangent_rule(extreme_tangent);
  op::amin.add_batch_rule(kOverDims<op::amin>).add_tangent_rule(extreme_tangent);
  op::prod.add_batch_rule([](const Batch& batch, const Tensor& self, IntArrayRef dims, bool keepdim) {
    if (!dims.empty()) return kOverDims<op::prod>(batch, self, dims, keepdim);
    return op::prod(stacked_vectors(batch, self).flatten(1), 1, keepdim);
  });
  op::variance.add_batch_rule(kOverDims<op::variance>);
  op::deviation.add_batch_rule(kOverDims<op::deviation>);
  op::sum_of_squares.add_batch_rule(kOverDims<op::sum_of_squares>);
  op::argmax.add_batch_rule(kAlongDim<op::argmax>);
  op::argmin.add_batch_rule(kAlongDim<op::argmin>);
  op::cumsum.add_batch_rule(kAlongDim<op::cumsum>).add_tangent_rule(kLinear<op::cumsum>);
  op::cumprod.add_batch_rule(kAlongDim<op::cumprod>);
  op::cummax.add_batch_rule(kAlongDim<op::cummax>);
  op::cummin.add_batch_rule(kAlongDim<op::cummin>);
  op::softmax.add_batch_rule(kAlongDim<op::softmax>);
  op::log_softmax.add_batch_rule(kAlongDim<op::log_softmax>);
  op::softmax_backward.add_batch_rule(kSoftmaxBackward<op::softmax_backward>);
  op::log_softmax_backward.add_batch_rule(kSoftmaxBackward<op::log_softmax_backward>);
  // The Jacobian of softmax is symmetric.
  op::softmax.add_tangent_rule([](const Tangents& tangents, const Tensor& self, int64_t dim) {
    return op::softmax_backward(tangents.of(self), tangents.output(), dim);
  });
  op::log_softmax.add_tangent_rule([](const Tangents& tangents, const Tensor& self, int64_t dim) {
    const Tensor dx = widen(tangents.of(self));
    return dx - (widen(tangents.output()).exp() * dx).sum(dim, true);
  });
}

}  // namespace tenon
