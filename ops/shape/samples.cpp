#include "sample_makers.h"

namespace tenon::detail {

void add_shape_samples(SampleTable& table) {
  add(table, {"view"}, {{x({2, 6}), Ints{3, -1, 2}}, {x({}), Ints{1, 1}}, {x({0, 3}), Ints{3, 0}}});
  add(table, {"as_strided"},
      {{x({12}), Ints{2, 2}, Ints{5, 2}, 1},
       {x({8}), Ints{3, 4}, Ints{2, 1}, 0},
       {x({2, 3}), Ints{4, 2}, Ints{0, 3}, 2},
       {x({0}), Ints{0, 2}, Ints{1, 1}, 0}});
  table["tenon::view"].reads_strides = table["tenon::as_strided"].reads_strides = true;
  add(table, {"permute"}, {{x({2, 3, 4}), Ints{-1, 0, 1}}, {x({}), Ints{}}, {x({0, 2}), Ints{1, 0}}});
  add(table, {"expand"}, {{x({3, 1}), Ints{2, -1, 4}}, {x({1}), Ints{0}}, {x({0}), Ints{2, 0}}});
  add(table, {"select"}, {{x({3, 4}), 1, -1}, {x({3}), 0, 1}, {x({2, 0}), 0, 1}});
  add(table, {"slice"}, {{x({3, 7}), -1, 1, 100, 2}, {x({4}), 0, 3, 1, 1}, {x({0, 2}), 1, 0, 1, 1}});
  add(table, {"split_with_sizes"}, {{x({2, 6}), Ints{1, 0, 5}, 1}, {x({0}), Ints{0, 0}, 0}});
  add(table, {"cat"},
      {{Tensors{x({2, 3}), constant({2, 1}), x({2, 2})}, -1},
       {Tensors{x({0}), x({2, 2}), integers({1, 2})}, 0}});
  add(table, {"constant_pad_nd"}, {{x({2, 3, 4}), Ints{1, 2, -1, 1}, 0.5}, {x({0, 2}), Ints{1, 1}, 0}});
  add(table, {"diagonal"}, {{x({3, 4}), 1, 0, 1}, {x({3, 2, 4}), -1, -1, 0}, {x({0, 2}), 0, 0, 1}});
  add(table, {"channel_shuffle"}, {{x({2, 6, 2, 3}), 2}, {x({0, 4, 3}), 2}});
  add(table, {"unfold"},
      {{x({2, 7}), 1, 3, 2}, {x({6, 2}), 0, 2, 3}, {x({}), 0, 1, 1}, {x({0, 3}), 1, 2, 1}});
  add(table, {"repeat"}, {{x({2, 3}), Ints{2, 1, 2}}, {x({}), Ints{3}}, {x({0}), Ints{2}}});
  add(table, {"repeat_interleave"}, {{x({2, 3}), 2, -1}, {x({0, 2}), 3, 0}});
  add(table, {"flip"}, {{x({2, 3, 4}), Ints{1, -1}}, {x({}), Ints{0}}, {x({0, 2}), Ints{1}}});
  add(table, {"roll"},
      {{x({3, 4}), Ints{1, -6}, Ints{0, 1}}, {x({3, 2}), Ints{2}, Ints{}}, {x({0}), Ints{1}, Ints{0}}});
  add(table, {"tril", "triu"}, {{x({2, 3, 4}), 0}, {x({4, 3}), -1}, {mask({3, 3}), 1}, {x({0, 2}), 0}});
  add(table, {"pixel_shuffle", "pixel_unshuffle"}, {{x({1, 4, 2, 4}), 2}, {x({0, 4, 2, 2}), 2}});
}

}  // namespace tenon::detail
