#include "sample_makers.h"

namespace tenon::detail {

void add_ordering_samples(SampleTable& table) {
  add(table, {"sorted_indices"},
      {{x({3, 19}), 2, 1, true},
       {integers({9, 2}), 9, 0, false},
       {x({}), 1, 0, true},
       {x({0, 3}), 2, 1, false}});
  add(table, {"nonzero"}, {{mask({3, 4, 2})}, {x({})}, {integers({7})}, {x({2, 0})}});
  const auto sorted = [](const Tensor& values) { return std::get<0>(values.sort()); };
  add(table, {"median"}, {{x({3, 4})}, {x({5})}, {integers({9})}, {constant({0})}});
  for (const char* interpolation : {"linear", "lower", "higher", "midpoint", "nearest"}) {
    add(table, {"quantile"}, {{x({2, 6}), variable_of({0.125, 0.75}), 1, interpolation}});
  }
  add(table, {"quantile"}, {{x({5, 0}), tensor(0.5, kFloat64), 0, "linear"}});
  add(table, {"searchsorted"},
      {{sorted(integers({9})), integers({2, 5}), false},
       {sorted(integers({2, 8})), integers({2, 5}), true},
       {sorted(constant({5})), x({7}), true},
       {constant({0}), x({2}), false}});
  add(table, {"isin"}, {{integers({3, 4}), integers({5})}, {x({3}), x({0})}});
  add(table, {"bincount"}, {{randint(4, {9}), kAbsent, 6}, {randint(4, {0}), kAbsent, 2}});
  add(table, {"unique_rows"}, {{randint(2, {9, 2})}, {constant({4, 1})}, {constant({0, 2})}});
  add(table, {"dilated_select"},
      {{randint(-9, 30, {2, 5, 11}), 3, 3, -1}, {integers({4, 3}), 5, 2, 0}, {randint(3, {2, 0}), 2, 1, 7}});
  add(table, {"nearest_neighbours"},
      {{randint(9, {2, 37, 3}, kFloat64), 5}, {x({1, 3, 2}), 3}, {x({0, 4, 2}), 2}});
  for (const double p : {1.0, 2.0, 2.5, double{INFINITY}}) {
    add(table, {"cdist"}, {{x({2, 3, 4}), x({2, 4}), p, 2}});
    const Tensor a = x({2, 5, 3});
    const Tensor b = x({2, 3, 3});
    add(table, {"distances"}, {{a, b, p}});
    // Only the largest norm compares its differences with the distances, which it takes to be the rows' own.
    if (std::isfinite(p)) add(table, {"distances_backward"}, {{x({2, 5, 3}), a, b, positive({2, 5, 3}), p}});
  }
  add(table, {"cdist"},
      {{x({3, 4}), x({2, 2, 4}), 2, 1},
       {x({26, 3}), (constant({1, 3}) + 9).requires_grad_(), 2, 0},
       {x({0, 2}), x({3, 2}), 2, 0}});
  add(table, {"distances"}, {{x({1, 0, 2}), x({1, 3, 2}), 2}});
  add(table, {"distances_backward"}, {{x({1, 2, 0}), x({1, 2, 3}), x({1, 0, 3}), x({1, 2, 0}), 2}});
}

}  // namespace tenon::detail
