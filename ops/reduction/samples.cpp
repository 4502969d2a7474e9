#include "sample_makers.h"

namespace tenon::detail {

void add_reduction_samples(SampleTable& table) {
  add(table, {"logcumsumexp"}, {{x({2, 7}), 1}, {x({4, 2}), 0}, {x({}), 0}, {x({0, 2}), 0}});
  add(table, {"prod"},
      {{x({3, 4}), Ints{0}, true},
       {x({2, 3}), Ints{}, false},
       {variable_of({2, 0, 3, 0}), Ints{0}, false},
       {integers({2, 3}), Ints{1}, false},
       {x({0, 2}), Ints{0}, false},
       {x({}), Ints{0}, false}});
  add(table, {"cummax", "cummin"},
      {{x({3, 7}), 1}, {x({4, 2, 3}), 0}, {x({}), 0}, {x({0, 2}), -1}, {integers({9}), 0}});
  add(table, {"cumsum", "cumprod"},
      {{x({2, 7}), -1},
       {x({2, 5, 3}), 1},
       {variable_of({2, 0, 3, 0, 1}), 0},
       {integers({5}), 0},
       {x({}), 0},
       {x({3, 0}), 1}});
  add(table, {"normalize"}, {{x({3, 4}), 2, Ints{1}, 1e-12}, {x({0, 2}), 1, Ints{1}, 1e-12}});
  add(table, {"cosine_similarity"}, {{x({3, 4}), x({4}), 1, 1e-8}, {x({0, 2}), x({0, 2}), 1, 1e-8}});
  add(table, {"sum", "mean", "amax", "amin", "logsumexp", "all", "any"},
      {{x({2, 3, 4}), Ints{0, 2}, false},
       {x({2, 3, 4}), Ints{-2}, true},
       {x({37}), Ints{}, false},
       {x({}), Ints{0}, true},
       {x({0, 3}), Ints{1}, false}});
  add(table, {"sum", "amax", "amin", "all", "any"},
      {{integers({3, 4}), Ints{0}, false}, {mask({3, 4}), Ints{1}, true}});
  add(table, {"sum", "all", "any"}, {{x({0, 3}), Ints{0}, false}});
  add(table, {"argmax", "argmin"},
      {{x({3, 7}), 0}, {x({2, 3, 4}), -1}, {integers({3, 9}), 1}, {x({}), 0}, {x({0, 3}), 1}});
  add(table, {"var", "std"},
      {{x({3, 7}), Ints{1}, 1, false}, {x({2, 3, 4}), Ints{0, 2}, 0, true}, {x({0, 3}), Ints{1}, 1, false}});
  for (const double p : {1.0, 2.0, 3.0, double{INFINITY}}) {
    add(table, {"norm"}, {{x({3, 7}), Ints{1}, p, false}});
  }
  add(table, {"norm"}, {{x({0, 3}), Ints{}, 2, false}});
  add(table, {"sum_of_squares"},
      {{x({3, 20}), Ints{1}, false, 1, true},
       {x({3, 2, 4}), Ints{0, 2}, true, 11, false},
       {x({5, 4}), Ints{0}, false, 5, true},
       {x({}), Ints{}, false, 2, false},
       {x({0, 3}), Ints{0}, false, 1, false}});
  add(table, {"softmax", "log_softmax"}, {{x({2, 19}), 1}, {x({3, 4, 2}), 1}, {x({}), 0}, {x({3, 0}), 1}});
  add(table, {"softmax_backward", "log_softmax_backward"},
      {{x({2, 19}), x({2, 19}), 1}, {x({3, 2}), x({3, 2}), 0}, {x({0, 2}), x({0, 2}), 1}});
}

}  // namespace tenon::detail
