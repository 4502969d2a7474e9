#include "sample_makers.h"

namespace tenon::detail {

void add_indexing_samples(SampleTable& table) {
  add(table, {"gather"},
      {{x({4, 5}), 1, randint(5, {3, 7})},
       {x({4, 5}), 0, randint(4, {2, 5})},
       {x({}), 0, tensor(0)},
       {x({3}), 0, randint(3, {0})}});
  add(table, {"scatter_add"},
      {{x({4, 5}), 1, randint(5, {3, 7}), x({4, 7})},
       {x({3, 2}), 0, randint(3, {5, 2}), x({5, 2})},
       {x({3}), 0, randint(3, {0}), x({2})}});
  add(table, {"scatter"},
      {{x({4, 5}), 1, rand({3, 5}).argsort(1).slice(1, 2).clone(), x({4, 7})},
       {integers({3}), 0, tensor({1, 1}), integers({2})},
       {x({3}), 0, randint(3, {0}), x({2})}});
  add(table, {"index_select"},
      {{x({4, 5}), 0, randint(4, {6})},
       {x({2, 4, 3}), 1, randint(4, {5}, kInt32)},
       {x({}), 0, tensor(0)},
       {x({3}), 0, randint(3, {0})}});
  add(table, {"index_add"},
      {{x({4, 3}), 0, randint(4, {6}), x({6, 3}), 0.5}, {x({3}), 0, randint(3, {0}), x({0}), 1}});
  add(table, {"take_along_dim"},
      {{x({3, 4}), randint(-4, 4, {1, 5}), 1}, {x({0, 2}), randint(2, {1, 3}), -1}});
  add(table, {"one_hot"}, {{randint(4, {2, 3}), 4}, {randint(4, {0}), 2}, {randint(4, {2}), 5}});
  for (const bool include_self : {false, true}) {
    const std::vector<Sample> samples = {{x({3, 4}), 0, randint(3, {6, 4}), x({6, 4})},
                                         {integers({2, 3}), 1, randint(3, {2, 5}), integers({2, 5})},
                                         {x({3}), 0, randint(3, {0}), x({0})}};
    for (Sample sample : samples) {
      sample.emplace_back(include_self);
      add(table, {"scatter_max", "scatter_min"}, {sample});
      sample.emplace_back(include_self);
      for (const char* reduce : {"sum", "prod", "mean", "amax"}) {
        sample[4] = reduce;
        add(table, {"scatter_reduce"}, {sample});
      }
    }
  }

  // Padding and scaling make the gradient differ from the derivative, so only the backward has them here.
  table.add("embedding", {variable({4, 3}), tensor({2, 0, 2, 3}), -1, false});
  table.add("embedding", {randint(9, {4, 3}), tensor({1, 1}, kInt32), 1, true});
  table.add("embedding", {variable({4, 3}), randint(4, {0}), -1, false});
  table.add("embedding_backward", {variable({5, 3}), tensor({2, 0, 2, 3, 0}), 5, -1, false});
  table.add("embedding_backward", {variable({5, 3}), tensor({2, 0, 2, 3, 0}, kInt32), 4, 0, true});
  table.add("embedding_backward", {variable({0, 3}), randint(4, {0}), 4, -1, true});

  add(table, {"sum_rows_into"},
      {{x({4, 3}), tensor({2, 0, 2, 3, 0}), tensor({0, 0, 2, 0, 2}), x({5}), 4},
       {x({2, 35}), tensor({1, 0, 1}), tensor({1, 0, 1}), kAbsent, 2},
       {x({4, 3}), randint(4, {0}), randint(2, {0}), x({0}), 2}});
}

}  // namespace tenon::detail
