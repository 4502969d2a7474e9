// The convolution algorithms that serve only some shapes.

#include <cmath>

#include "checks.h"
#include "ops/convolution/cpu/convolution.h"
#include "ops/convolution/ops.h"

namespace tenon::test {
namespace {

// The output and the gradients of the input and the weight.
std::vector<Tensor> convolved(const Tensor& x, const Tensor& w, const Tensor& bias, const Window& window,
                              int64_t groups = 1, const Tensor& given_upstream = {}) {
  const std::vector<Tensor> leaves = {x.detach().requires_grad_(), w.detach().requires_grad_()};
  const Tensor y = op::conv2d(leaves[0], leaves[1], bias, window, groups);
  const Tensor upstream =
      given_upstream.defined() ? given_upstream : randn(y.sizes(), Generator(3)).to(y.dtype());
  std::vector<Tensor> results = autograd::grad({y}, leaves, {upstream});
  results.push_back(y);
  return results;
}

void check_against_float64(IntArrayRef images, int64_t filters, const Window& window, int64_t groups,
                           double tolerance) {
  CAPTURE(images);
  const Tensor x = randn(images) + 0.5;
  const Tensor w = randn({filters, images[1] / groups, window.rows.taps, window.columns.taps});
  const Tensor bias = randn({filters});
  const auto exact = by_references(
      [&] { return convolved(x.to(kFloat64), w.to(kFloat64), bias.to(kFloat64), window, groups); });
  const auto on_threads = [&](int threads) {
    const ThreadCount count(threads);
    return convolved(x, w, bias, window, groups);
  };
  on_each_simd_target([&] {
    const auto alone = on_threads(1);
    const auto shared = on_threads(3);
    for (size_t i = 0; i < exact.size(); ++i) {
      CHECK_CLOSE(alone[i], exact[i], tolerance);
      CHECK(equal(shared[i], alone[i]));
    }
  });
}

bool takes_winograd(IntArrayRef images, int64_t filters, const Window& window) {
  DimVector outputs = window.output_sizes(images);
  outputs[1] = filters;
  const Tensor tensors[] = {empty(outputs), empty(images),
                            empty({filters, images[1], window.rows.taps, window.columns.taps})};
  return cpu::winograd::suits(
      {cpu::Images(tensors[0]), cpu::Images(tensors[1]), cpu::Images(tensors[2]), window, 1});
}

struct WithoutWinograd {
  WithoutWinograd() { set_winograd_enabled(false); }
  WithoutWinograd(const WithoutWinograd&) = delete;
  WithoutWinograd& operator=(const WithoutWinograd&) = delete;
  ~WithoutWinograd() { set_winograd_enabled(true); }
};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("Winograd's convolution is within 1e-5 of the largest value, at ragged sizes and any padding") {
  manual_seed(5);
  const std::tuple<DimVector, int64_t, DimVector> cases[] = {
      {{4, 16, 16, 16}, 16, {1, 1}},  {{5, 19, 13, 14}, 37, {0, 2}}, {{2, 24, 12, 70}, 17, {3, 1}},
      {{13, 18, 31, 30}, 21, {1, 1}}, {{9, 130, 8, 7}, 141, {1, 1}}, {{4, 70, 35, 32}, 67, {1, 0}}};
  for (const auto& [images, filters, padding] : cases) {
    for (const int64_t taps : {3, 5}) {
      const Window window = Window::from(taps, 1, padding, 1);
      CHECK(takes_winograd(images, filters, window));
      check_against_float64(images, filters, window, 1, 1e-5);
    }
  }
}

TEST_CASE("Winograd's convolution has a switch, and leaves few pixels or channels to the direct one") {
  const Window window = Window::from(3, 1, 1, 1);
  CHECK(!takes_winograd({64, 3, 32, 32}, 16, window));
  CHECK(!takes_winograd({1, 512, 2, 2}, 512, window));
  const WithoutWinograd off;
  CHECK(!takes_winograd({64, 16, 32, 32}, 16, window));
  // Whole numbers come out exactly only from the direct sums.
  const Tensor x = randint(9, {2, 16, 16, 16}, kFloat32);
  const Tensor w = randint(9, {16, 16, 3, 3}, kFloat32);
  CHECK_SAME(conv2d(x, w, {}, 1, 1), conv2d(x.to(kFloat64), w.to(kFloat64), {}, 1, 1));
}

TEST_CASE("NaN and infinity land where the direct sums put them") {
  const Window window = Window::from(3, 1, 1, 1);
  const Tensor x = randn({6, 16, 20, 20});
  const Tensor w = randn({24, 16, 3, 3});
  const Tensor upstream = randn({6, 24, 20, 20});
  x[1][3][7][8] = INFINITY;
  x[4][0][19][0] = NAN;
  upstream[2][5][11][12] = -INFINITY;
  REQUIRE(takes_winograd(x.sizes(), 24, window));
  const auto fast = convolved(x, w, {}, window, 1, upstream);
  const Tensor rectified = conv2d_relu(x, w, {}, 1, 1);
  const WithoutWinograd off;
  const auto direct = convolved(x, w, {}, window, 1, upstream);
  CHECK(direct[2].isinf().sum().item<int64_t>() == 9 * 24);
  for (size_t i = 0; i < fast.size(); ++i)
    CHECK_CLOSE(fast[i].nan_to_num(7, 8, 9), direct[i].nan_to_num(7, 8, 9), 1e-5);
  CHECK_CLOSE(rectified.nan_to_num(7, 8, 9), direct[2].relu().nan_to_num(7, 8, 9), 1e-5);
}

TEST_CASE("depthwise convolutions match the reference") {
  manual_seed(6);
  check_against_float64({3, 32, 14, 15}, 32, Window::from(3, 1, 1, 1), 32, 5e-6);
  check_against_float64({2, 19, 17, 8}, 19, Window::from(5, 2, 2, 1), 19, 5e-6);
  check_against_float64({1, 17, 9, 30}, 17, Window::from({1, 4}, {3, 1}, {0, 3}, {1, 2}), 17, 5e-6);
  check_against_float64({2, 40, 60, 61}, 40, Window::from(3, {1, 2}, 0, 1), 40, 5e-6);
}

TEST_CASE("convolutions with 1x1 filters or few channels match the reference") {
  manual_seed(8);
  check_against_float64({5, 70, 14, 15}, 33, Window::from(1, 1, 0, 1), 1, 5e-6);
  check_against_float64({2, 1, 28, 29}, 32, Window::from(3, 1, 1, 1), 1, 5e-6);
  check_against_float64({1, 3, 90, 77}, 20, Window::from(7, 2, 3, 1), 1, 5e-6);
  check_against_float64({3, 2, 17, 12}, 9, Window::from({2, 4}, {3, 1}, {5, 0}, {2, 3}), 1, 5e-6);
}

TEST_CASE("filters as large as the image match the reference") {
  manual_seed(9);
  check_against_float64({33, 20, 4, 4}, 101, Window::from(4, 1, 0, 1), 1, 5e-6);
  check_against_float64({1, 3, 5, 2}, 1, Window::from({5, 2}, {2, 3}, 0, 1), 1, 5e-6);
  check_against_float64({7, 40, 1, 1}, 9, Window::from(1, 2, 0, 3), 1, 5e-6);
  CHECK(conv_transpose2d(empty({0, 5, 1, 1}), ones({5, 2, 4, 4})).sizes() == IntArrayRef{0, 2, 4, 4});
  // With padding or groups they are no plain product.
  check_against_float64({3, 6, 3, 3}, 4, Window::from(3, 3, 1, 1), 1, 5e-6);
  check_against_float64({3, 6, 3, 3}, 4, Window::from(3, 1, 0, 1), 2, 5e-6);
}

TEST_SUITE_END();

}  // namespace tenon::test
