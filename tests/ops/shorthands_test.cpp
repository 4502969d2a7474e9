#include <cmath>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("shorthands for shapes") {
  const Tensor v = tensor({1, 2, 3});
  CHECK_VALUES(vstack({v, v * 2}), {{1, 2, 3}, {2, 4, 6}});
  CHECK_VALUES(hstack({v, tensor(9)}), {1, 2, 3, 9});
  CHECK_VALUES(hstack({v.view({3, 1}), v.view({3, 1})}), {{1, 1}, {2, 2}, {3, 3}});
  CHECK_SAME(concat({v, v}), v.tile({2}));
  CHECK(tile(ones({2, 3}), {2}).sizes() == IntArrayRef{2, 6});
  CHECK(swapaxes(broadcast_to(v, {2, 3}), 0, 1).is_alias_of(v));
  CHECK_VALUES(meshgrid({v, tensor({7, 8})})[1], {{7, 8}, {7, 8}, {7, 8}});
  CHECK_VALUES(meshgrid({v, tensor({7, 8})}, "xy")[0], {{1, 2, 3}, {1, 2, 3}});
  CHECK_ERROR(meshgrid({v, ones({2})}), "meshgrid:", "one dtype");
  CHECK(numel(v) == 3);
  CHECK(!is_floating_point(v));
}

TEST_CASE("shorthands for matrices, counts and differences") {
  const Tensor m = tensor({{1, 0, 3}, {4, 5, 0}});
  CHECK_VALUES(diag(m, 1), {0, 0});
  CHECK_VALUES(diag(tensor({1, 2}), -1), {{0, 0, 0}, {1, 0, 0}, {0, 2, 0}});
  CHECK_SAME(trace(m.to(kInt32)), tensor(6));
  CHECK_VALUES(mv(m, tensor({1, 1, 2})), {7, 9});
  CHECK_SAME(count_nonzero(m), tensor(4));
  CHECK_VALUES(m.count_nonzero(0), {2, 1, 1});
  CHECK_VALUES(count_nonzero(m, {0, 1}), 4);
  CHECK_VALUES(diff(m, 2), {{4}, {-6}});
  CHECK_VALUES(m.diff(1, 0, m.slice(0, 1)), {{-3, -5, 3}, {3, 5, -3}});
  CHECK_SAME(diff(m[0] > 0), tensor({true, true}));
  CHECK(m.diff(9).sizes() == IntArrayRef{2, 0});
  CHECK_ERROR(mv(m, m), "mv:", "[2, 3]");
}

TEST_CASE("shorthands for indexing") {
  const Tensor m = arange(6).view({2, 3});
  CHECK_VALUES(take(m.t(), tensor({{1}, {-1}})), {{3}, {5}});
  CHECK_VALUES(index_fill(m, 1, tensor({0, -1}), 9), {{9, 1, 9}, {9, 4, 9}});
  CHECK_VALUES(index_copy(m, 1, tensor({2, 0}), tensor({{7, 8}, {9, 10}})), {{8, 1, 7}, {10, 4, 9}});
  CHECK_VALUES(m.clone().index_fill_(0, tensor(1), tensor(7)).index_copy_(0, tensor({0}), m.slice(0, 1)),
               {{3, 4, 5}, {7, 7, 7}});
  CHECK_ERROR(take(m, tensor({-7})), "take:", "out of range");
  CHECK_ERROR(m.index_fill(0, tensor({2}), 1), "index_fill:", "out of range");
  CHECK_ERROR(m.index_copy(0, tensor({1}), m), "index_copy:", "[1, 3]");
  const auto all = [](const std::vector<Tensor>& x) {
    return diag(x[0].diff())
        .index_fill(0, tensor({1}), x[0][0])
        .index_copy(1, tensor({2}), x[0].slice(0, 1).view({3, 1}))
        .take(tensor({0, 2, 4, 4}));
  };
  CHECK(gradcheck(all, {variable({4})}));
}

TEST_CASE("exponential_ and random_ follow their distributions") {
  const Generator generator(3);
  const Tensor waits = empty({40'000}).exponential_(4, generator);
  CHECK_CLOSE(stack({waits.mean(), waits.std(), waits.median()}), tensor({0.25, 0.25, std::log(2.0) / 4}),
              0.006);
  CHECK_CLOSE(empty({40'000}).random_(-2, 2, generator).histc(4, -2, 2) / 40'000, full({4}, 0.25), 0.01);
  const auto [least, most] = empty({40'000}, kInt8).random_(generator).aminmax();
  CHECK_VALUES(stack({least, most}), {0, 127});
}

TEST_SUITE_END();

}  // namespace tenon::test
