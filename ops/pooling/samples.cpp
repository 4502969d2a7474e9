#include "sample_makers.h"

namespace tenon::detail {
namespace {

void add_max_pool(SampleTable& table, const Ints& input, const Window& window) {
  const Tensor winner = std::get<1>(op::max_pool2d(constant(input), window));
  add(table, {"max_pool2d"}, {{x(input), window}});
  add(table, {"max_pool2d_backward"}, {{x(winner.sizes()), winner, input, window}});
}

}  // namespace

void add_pooling_samples(SampleTable& table) {
  add_max_pool(table, {2, 2, 4, 4}, Window::for_pooling(2, {}, 0, 1, false));
  add_max_pool(table, {1, 2, 6, 5}, Window::for_pooling({3, 2}, 2, 1, {1, 2}, true));
  add_max_pool(table, {0, 1, 2, 2}, Window::for_pooling(2, {}, 0, 1, false));
  const AxisMap rows{3, {{{0, 0.5}, {2, 0.25}}, {}, {{2, -1}}}};
  const AxisMap columns{4, {{{0, 1}, {1, 2}, {3, 0.5}}}};
  add(table, {"resample2d"}, {{x({2, 2, 3, 4}), rows, columns}, {x({0, 2, 3, 4}), rows, columns}});
}

}  // namespace tenon::detail
