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
  CHECK_VALUES(trace(m), 6);
  CHECK(trace(m.to(kInt32)).dtype() == kInt64);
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

TEST_CASE("shorthands do not walk a huge dimension that has no values") {
  const int64_t huge = int64_t{1} << 50;
  CHECK(empty({huge, 0}).fill_diagonal_(1, true).sizes() == IntArrayRef{huge, 0});
  CHECK(empty({huge, 2}, kMeta).fill_diagonal_(1, true).sizes() == IntArrayRef{huge, 2});
  CHECK(empty({0, huge}).diff(huge - 3).sizes() == IntArrayRef{0, 3});
  CHECK(empty({huge}, kMeta).diff(huge + 3).sizes() == IntArrayRef{0});
}

TEST_CASE("shorthands that read values, but whose shape is fixed, run on kMeta") {
  const Tensor x = empty({2, 3}, kMeta);
  CHECK(x.masked_scatter(x[0] > 0, x).sizes() == x.sizes());
  CHECK(x.histc(5).sizes() == IntArrayRef{5});
}

TEST_CASE("histc finds the bins of large values") {
  for (const double value : {0.1, 1e9, 1e30}) CHECK_VALUES(full({4}, value).histc(3), {0, 4, 0});
  CHECK_VALUES(tensor({-3e38, 0.0, 1.0, 3e38}).histc(3), {1, 2, 1});
  CHECK_VALUES(tensor({0.0, 5.05e37, 1e38}).histc(100).nonzero(), {{0}, {50}, {99}});
}

TEST_CASE("logaddexp keeps a small term, is smooth at a tie, and can be fused") {
  const Tensor a = tensor({0.0, 2.0, -HUGE_VAL, HUGE_VAL, 1e30});
  const Tensor b = tensor({-30.0, 2.0, -HUGE_VAL, HUGE_VAL, 1.0});
  CHECK_VALUES(logaddexp(a, b) / tensor({std::exp(-30.0), 2 + std::log(2.0), 1.0, 1.0, 1e30}),
               {1.0, 1.0, -HUGE_VAL, HUGE_VAL, 1.0});
  CHECK_SAME(fuse([](const Tensor& x, const Tensor& y) { return logaddexp(x, y); })(a, b), logaddexp(a, b));
  CHECK(gradgradcheck([](const std::vector<Tensor>& x) { return logaddexp(x[0], x[1]); },
                      {ones({1}, kFloat64).requires_grad_(), ones({1}, kFloat64).requires_grad_()}));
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
