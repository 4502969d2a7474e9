#include "sample_makers.h"

namespace tenon::detail {
namespace {

void add_batch_norm(SampleTable& table, const Tensor& input, bool affine) {
  const int64_t channels = input.size(1);
  const Value weight = affine ? Value(x({channels})) : kAbsent;
  const Value bias = affine ? Value(x({channels})) : kAbsent;
  const auto [output, mean, variance] = op::batch_norm_training(input.detach(), {}, {}, 1e-5);
  add(table, {"batch_norm_training"}, {{input, weight, bias, 1e-5}});
  add(table, {"batch_norm_backward"}, {{x(input.sizes()), input, mean, variance, weight, 1e-5}});
  add(table, {"batch_norm_inference"}, {{input, x({channels}), positive({channels}), weight, bias, 1e-3}});
}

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

}  // namespace

void add_norm_samples(SampleTable& table) {
  add_batch_norm(table, x({6, 3}), true);
  add_batch_norm(table, x({3, 2, 5}), false);
  add_batch_norm(table, constant({2, 3, 2, 2}).contiguous(MemoryFormat::ChannelsLast).requires_grad_(), true);
  add_batch_norm(table, x({0, 3}), false);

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

  const Window window = Window::from({2, 3}, 1, {0, 1}, 1);
  for (const int64_t batch : {2, 0}) {
    const auto images = [&] { return variable({batch, 2, 3, 2}); };
    table.add("conv2d_batch_norm",
              {images(), variable({2, 2, 2, 3}), {}, variable({2}), variable({2}), window, 1, 1e-3, true, 1});
    table.add("conv2d_batch_norm",
              {images(), variable({2, 1, 2, 3}), variable({2}), {}, {}, window, 2, 1e-3, false, 1});
    const Tensor x = images();
    const Tensor taller = variable({batch, 1, 4, 3});
    table.add("conv2d_batch_norm",
              {taller, variable({2, 1, 2, 3}), {}, variable({2}), {}, window, 1, 1e-3, true, 2});
    table.add("batch_norm_relu_pool",
              {x, variable({2}), tensor({0.5, 2.0}, kFloat64), variable({2}), variable({2}), 1e-3, 2});
    for (const int64_t pool : {1, 2}) {
      table.add("batch_norm_relu_backward",
                {variable({batch, 2, 3 / pool, 2 / pool}), x, x.detach().mean({0, 2, 3}),
                 x.detach().var({0, 2, 3}, false), variable({2}), randn({2}, kFloat64), 1e-3, pool});
    }
  }
}

}  // namespace tenon::detail
