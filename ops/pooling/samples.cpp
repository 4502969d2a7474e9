#include "sample_makers.h"

namespace tenon::detail {
namespace {

void add_max_pool(SampleTable& table, const Ints& input, const Window& window) {
  const Tensor winner = std::get<1>(op::max_pool2d(constant(input), window));
  add(table, {"max_pool2d", "max_pool2d_with_indices"}, {{x(input), window}});
  add(table, {"max_pool2d_backward"}, {{x(winner.sizes()), winner, input, window}});
}

void add_grid_sampler(SampleTable& table, const Ints& input, const Ints& points, const GridMethod& method) {
  Ints output = {input[0], input[1]};
  output.insert(output.end(), points.begin() + 1, points.end() - 1);
  // Odd sixteenths are exact in every dtype. With these sizes they also keep clear of the filters' kinks.
  const auto grid = [&] { return ((randint(-12, 12, points, kFloat64) * 2 + 1) / 16).requires_grad_(); };
  add(table, {"grid_sampler"}, {{x(input), grid(), method}});
  add(table, {"grid_sampler_input_grad", "grid_sampler_grid_grad"}, {{x(output), x(input), grid(), method}});
}

}  // namespace

void add_pooling_samples(SampleTable& table) {
  add_max_pool(table, {2, 2, 4, 4}, Window::for_pooling(2, {}, 0, 1, false));
  add_max_pool(table, {1, 2, 6, 5}, Window::for_pooling({3, 2}, 2, 1, {1, 2}, true));
  add_max_pool(table, {0, 1, 2, 2}, Window::for_pooling(2, {}, 0, 1, false));
  add(table, {"adaptive_max_pool2d"},
      {{x({2, 2, 5, 4}), Ints{3, 2}}, {x({1, 2, 2, 3}), Ints{3, 2}}, {x({0, 1, 2, 2}), Ints{1, 1}}});
  add_grid_sampler(table, {2, 2, 3, 4}, {2, 2, 2, 2}, {});
  add_grid_sampler(table, {1, 2, 2, 3, 2}, {1, 2, 1, 2, 3}, {GridFilter::Linear, GridPadding::Reflection});
  add_grid_sampler(table, {1, 1, 3, 4}, {1, 2, 2, 2}, {GridFilter::Cubic, GridPadding::Border, true});
  add_grid_sampler(table, {1, 2, 3, 2}, {1, 1, 3, 2}, {GridFilter::Nearest, GridPadding::Border});
  add_grid_sampler(table, {0, 1, 2, 2}, {0, 1, 2, 2}, {});
  const AxisMap rows{3, {{{0, 0.5}, {2, 0.25}}, {}, {{2, -1}}}};
  const AxisMap columns{4, {{{0, 1}, {1, 2}, {3, 0.5}}}};
  add(table, {"resample2d"}, {{x({2, 2, 3, 4}), rows, columns}, {x({0, 2, 3, 4}), rows, columns}});
}

}  // namespace tenon::detail
