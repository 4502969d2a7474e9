// Samples for the row and group norms, embedding and the losses.

#include "ops/support/builtins.h"
#include "samples.h"

namespace tenon::detail {
namespace {

void add_row_norms(SampleTable& table, IntArrayRef sizes, int64_t rank, bool weighted, bool biased) {
  const IntArrayRef row = sizes.slice(sizes.size() - rank);
  const Value weight = weighted ? Value(variable(row)) : Value();
  const Value bias = biased ? Value(variable(row)) : Value();
  for (const std::string name : {"layer_norm", "rms_norm"}) {
    table.add(name, {variable(sizes), rank, weight, bias, 1e-3});
    table.add(name + "_backward", {variable(sizes), variable(sizes), rank, weight, 1e-3, weighted || biased});
  }
}

void add_group_norm(SampleTable& table, const Tensor& input, int64_t groups, bool affine) {
  const Value weight = affine ? Value(variable(input.size(1))) : Value();
  const Value bias = affine ? Value(variable(input.size(1))) : Value();
  const auto [output, mean, variance] = op::group_norm(input.detach(), groups, {}, {}, 1e-3);
  table.add("group_norm", {input, groups, weight, bias, 1e-3});
  table.add("group_norm_backward", {variable(input.sizes()), input, mean, variance, weight, 1e-3});
}

Tensor probabilities(IntArrayRef sizes) { return (rand(sizes, kFloat64) * 0.8 + 0.1).requires_grad_(); }

}  // namespace

void add_layer_samples(SampleTable& table) {
  add_row_norms(table, {2, 19}, 1, true, true);
  add_row_norms(table, {2, 2, 3}, 2, true, false);
  add_row_norms(table, {5}, 1, false, true);
  add_row_norms(table, {2, 2, 4}, 1, false, false);
  add_row_norms(table, {0, 3}, 1, true, true);
  add_row_norms(table, {2, 0}, 1, true, true);
  add_group_norm(table, variable({2, 4, 3}), 2, true);
  add_group_norm(table, variable({3, 6}), 1, false);
  add_group_norm(table, randn({2, 4, 2, 2}, kFloat64).contiguous(MemoryFormat::ChannelsLast).requires_grad_(),
                 2, true);
  add_group_norm(table, variable({0, 4, 3}), 2, true);
  add_group_norm(table, variable({2, 4, 0}), 2, true);

  // Padding and scaling make the gradient differ from the derivative, so only the backward has them here.
  table.add("embedding", {variable({4, 3}), tensor({2, 0, 2, 3}), -1, false});
  table.add("embedding", {randint(9, {4, 3}), tensor({1, 1}, kInt32), 1, true});
  table.add("embedding", {variable({4, 3}), randint(4, {0}), -1, false});
  table.add("embedding_backward", {variable({5, 3}), tensor({2, 0, 2, 3, 0}), 5, -1, false});
  table.add("embedding_backward", {variable({5, 3}), tensor({2, 0, 2, 3, 0}, kInt32), 4, 0, true});
  table.add("embedding_backward", {variable({0, 3}), randint(4, {0}), 4, -1, true});

  table.add("binary_cross_entropy_terms", {probabilities({3, 7}), probabilities({3, 7})});
  table.add("binary_cross_entropy_terms", {probabilities({}), probabilities({}).detach()});
  table.add("binary_cross_entropy_terms", {probabilities({0}), probabilities({0})});
}

}  // namespace tenon::detail
