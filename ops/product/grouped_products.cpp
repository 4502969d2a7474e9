// Products of consecutive groups of rows, each with a matrix of its own. The two operators are each other's
// gradients.

#include <algorithm>

#include "autograd/src/replay/call_graph.h"
#include "ops.h"
#include "ops/moe/ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

std::vector<Tensor> groups_of(const Tensor& rows, IntArrayRef offsets) {
  std::vector<int64_t> sizes;
  for (size_t e = 1; e < offsets.size(); ++e) sizes.push_back(offsets[e] - offsets[e - 1]);
  return rows.split_with_sizes(sizes);
}

TensorSpec linear_shape(const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                        const OptionalTensor& bias) {
  check_row_groups(rows, offsets);
  const int64_t experts = std::ssize(offsets) - 1;
  TENON_CHECK(weights.dim() == 3 && weights.size(0) == experts && weights.size(2) == rows.size(1),
              "for {} experts and rows of shape {} the weights must be [{}, out, {}], got shape {}", experts,
              rows.sizes(), experts, rows.size(1), weights.sizes());
  check_same_dtype("rows", rows, "weights", weights);
  check_same_dtype("rows", rows, "bias", bias);
  check_sizes("bias", bias, {experts, weights.size(1)});
  return {.sizes = {rows.size(0), weights.size(1)}, .dtype = rows.dtype()};
}

Tensor linear_reference(const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                        const OptionalTensor& bias) {
  std::vector<Tensor> groups = groups_of(rows, offsets);
  for (int64_t e = 0; e < std::ssize(groups); ++e) {
    groups[e] = op::linear(groups[e], weights[e], bias.defined() ? bias[e] : Tensor());
  }
  return cat(groups);
}

Tensor outer_reference(const Tensor& left, const Tensor& right, IntArrayRef offsets) {
  std::vector<Tensor> sums = groups_of(left, offsets);
  const std::vector<Tensor> rights = groups_of(right, offsets);
  for (size_t e = 0; e < sums.size(); ++e) sums[e] = mm(sums[e].t(), rights[e]);
  return stack(sums);
}

Backward linear_gradient(Recorder& recorder, const Tensor& rows, const Tensor& weights, IntArrayRef offsets,
                         const OptionalTensor& /*bias*/) {
  return [rows = recorder.save_for(1, rows), weights = recorder.save_for(0, weights),
          offsets = offsets.vec()](BackwardPass& pass) {
    const Tensor& grad = pass.grad();
    if (pass.needs(0)) pass.set(0, op::grouped_linear(grad, pass[weights].mT(), offsets, {}));
    if (pass.needs(1)) pass.set(1, op::grouped_outer(grad, pass[rows], offsets));
    if (pass.needs(2))
      pass.set(2, op::grouped_outer(grad.new_ones({grad.size(0), 1}), grad, offsets).squeeze(1));
  };
}

}  // namespace

void check_row_groups(const Tensor& rows, IntArrayRef offsets) {
  check_floating("rows", rows);
  TENON_CHECK(offsets.size() >= 2 && offsets[0] == 0 && std::ranges::is_sorted(offsets),
              "there must be at least two offsets, which start at 0 and never decrease, got {}", offsets);
  TENON_CHECK(rows.dim() == 2 && rows.size(0) == offsets.back(),
              "the routing has {} rows, so the rows must have shape [{}, in], got shape {}", offsets.back(),
              offsets.back(), rows.sizes());
}

void declare_grouped_products() {
  op::grouped_linear.declare({
      .name = "tenon::grouped_linear",
      .arguments = {"rows", "weights", "offsets", "bias"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = linear_shape,
      .reference = linear_reference,
      .gradient = linear_gradient,
      .flops =
          [](const Tensor& rows, const Tensor& weights, const auto&...) {
            return 2 * static_cast<double>(rows.numel()) * static_cast<double>(weights.size(1));
          },
  });
  op::grouped_outer.declare({
      .name = "tenon::grouped_outer",
      .arguments = {"left", "right", "offsets"},
      .shape =
          [](const Tensor& left, const Tensor& right, IntArrayRef offsets) {
            check_row_groups(left, offsets);
            check_row_groups(right, offsets);
            check_same_dtype("left", left, "right", right);
            return TensorSpec{.sizes = {std::ssize(offsets) - 1, left.size(1), right.size(1)},
                              .dtype = left.dtype()};
          },
      .reference = outer_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& left, const Tensor& right, IntArrayRef offsets) {
            return [left = recorder.save_for(1, left), right = recorder.save_for(0, right),
                    offsets = offsets.vec()](BackwardPass& pass) {
              if (pass.needs(0)) pass.set(0, op::grouped_linear(pass[right], pass.grad(), offsets, {}));
              if (pass.needs(1)) pass.set(1, op::grouped_linear(pass[left], pass.grad().mT(), offsets, {}));
            };
          },
      .flops =
          [](const Tensor& left, const Tensor& right, IntArrayRef /*offsets*/) {
            return 2 * static_cast<double>(left.numel()) * static_cast<double>(right.size(1));
          },
  });
}

Tensor moe::grouped_linear(const Tensor& rows, const Tensor& weights, const Routing& routing,
                           const OptionalTensor& bias) {
  if (detail::is_tracing()) detail::attach_to_next_step(routing.offsets());
  return op::grouped_linear(rows, weights, routing.host_offsets(), bias);
}

}  // namespace tenon
