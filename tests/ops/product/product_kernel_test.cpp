// Products and convolutions at the tails of their tiles, blocks and bands.

#include <array>
#include <vector>

#include "checks.h"
#include "ops/convolution/ops.h"
#include "ops/support/window.h"

namespace tenon::test {
namespace {

int64_t draw(int64_t low, int64_t high) { return randint(low, high + 1, {}).item<int64_t>(); }

Tensor product_by_loops(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  const int64_t depth = a.size(1);
  const int64_t columns = b.size(1);
  std::vector<double> result(a.size(0) * columns);
  for (int64_t i = 0; i < a.size(0); ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        result[i * columns + j] += left[i * depth + k] * right[k * columns + j];
      }
    }
  }
  return tensor(result, kFloat64).view({a.size(0), columns});
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("products match plain loops at every tail, in every orientation") {
  manual_seed(2);
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t m = draw(1, trial % 4 == 0 ? 200 : 20);
    const int64_t n = draw(1, trial % 5 == 0 ? 300 : 70);
    const int64_t k = draw(1, trial % 3 == 0 ? 600 : 20);
    INFO(m, "x", n, "x", k);
    const Tensor a = randn({m, k});
    const Tensor b = randn({k, n});
    const Tensor bias = randn({n});
    const Tensor expected = product_by_loops(a, b);
    on_each_simd_target([&] {
      CHECK_CLOSE(mm(a, b), expected, 2e-6);
      CHECK_CLOSE(mm(in_reverse_order(a), with_gaps(b)), expected, 2e-6);
      CHECK_CLOSE(linear(with_gaps(a), b.t().contiguous(), bias), expected + bias, 2e-6);
      CHECK_CLOSE(bmm(stack({-a, a}), b.expand({2, k, n}))[1], expected, 2e-6);
      CHECK_CLOSE(bmm(a.expand({2, m, k}), stack({-b, b}))[1], expected, 2e-6);
    });
    CHECK_CLOSE(mm(in_reverse_order(a.to(kFloat64)), b.to(kFloat64)), expected, 1e-13);
    CHECK_CLOSE(linear(with_gaps(a.to(kFloat64)), b.to(kFloat64).t().contiguous(), bias.to(kFloat64)),
                expected + bias, 1e-13);
  }
}

TEST_CASE("products match the reference when they are tall, long or a few rows") {
  manual_seed(7);
  const std::array<int64_t, 3> cases[] = {{1601, 270, 33}, {390, 9, 300}, {130, 70, 2100},
                                          {1, 301, 1100},  {2, 33, 19},   {29, 7, 999}};
  for (const auto& [m, n, k] : cases) {
    const Tensor a = randn({m, k});
    const Tensor b = randn({k, n});
    const Tensor bias = randn({n});
    const Tensor exact = product_by_loops(a, b);
    on_each_simd_target([&] {
      for (const Tensor& left : {a, in_reverse_order(a)}) {
        for (const Tensor& right : {b, in_reverse_order(b)}) {
          CHECK_CLOSE(linear_activation(left, right.t(), bias, Activation::ReLU), (exact + bias).relu(),
                      2e-6);
        }
      }
    });
  }
}

TEST_CASE("a product that outgrows the cache is right in every tile") {
  const Tensor a = randn({1030, 1027});
  const Tensor b = randn({1041, 1027});
  const Tensor bias = randn({1041});
  const Tensor rows = tensor({0, 255, 256, 700, 1029});
  CHECK_CLOSE(linear(a, b, bias).index_select(0, rows),
              product_by_loops(a.index_select(0, rows), b.t()) + bias, 2e-6);
}

TEST_CASE("many tiny products, and a column times a number, match their references") {
  check_against_float64([](const auto& v) { return bmm(v[0], v[1].mT()); },
                        {randn({9000, 2, 3}), randn({9000, 2, 3})});
  check_against_float64([](const auto& v) { return mm(v[0], v[1]); }, {randn({70, 1}), randn({1, 1})});
}

TEST_CASE("convolutions match the reference for random windows, groups and layouts") {
  manual_seed(3);
  for (int trial = 0; trial < 70; ++trial) {
    const int64_t groups = trial % 3 == 0 ? draw(2, 3) : 1;
    const Window window = Window::from({draw(1, 4), draw(1, 4)}, {draw(1, 3), draw(1, 3)},
                                       {draw(0, 3), draw(0, 3)}, {draw(1, 2), draw(1, 2)});
    const Tensor x = randn({draw(1, 3), groups * draw(1, 20), window.rows.reach() + draw(0, 9),
                            window.columns.reach() + draw(0, 9)});
    const Tensor w = randn({groups * draw(1, trial % 4 == 0 ? 80 : 20), x.size(1) / groups, window.rows.taps,
                            window.columns.taps});
    CAPTURE(trial);
    check_against_float64(
        [&](const auto& v) { return op::conv2d(v[0], v[1], v[2], window, groups); },
        {trial % 2 == 0 ? x : x.contiguous(MemoryFormat::ChannelsLast), w, randn({w.size(0)})});
  }
}

TEST_CASE("convolutions match the reference across bands, channel blocks and chunks") {
  const auto padded = [](const auto& v) { return conv2d(v[0], v[1], {}, 1, 1); };
  check_against_float64(padded, {randn({3, 16, 45, 50}), randn({17, 16, 3, 3})});
  check_against_float64(padded, {randn({2, 150, 5, 4}), randn({135, 150, 3, 3})});
}

TEST_CASE("a convolution's memory follows the taps that it reads, however far apart they lie") {
  const Tensor x = randn({1, 4, 3, 3});
  const Tensor w = randn({2, 4, 3, 3});
  const int64_t far = (1 << 30) - 1;
  check_against_float64([=](const auto& v) { return conv2d(v[0], v[1], {}, 1, far, far); }, {x, w});
  check_against_float64([=](const auto& v) { return conv2d(v[0], v[1], {}, far, far); }, {x, w});
}

TEST_SUITE_END();

}  // namespace tenon::test
