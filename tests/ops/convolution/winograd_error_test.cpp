// Each result of Winograd's convolution must be as accurate as its own terms allow, whatever lies near them.

#include "checks.h"
#include "ops/convolution/cpu/convolution.h"
#include "ops/convolution/ops.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;

Tensors convolved(const Tensor& x, const Tensor& weight, const Tensor& grad, const Window& window) {
  return {op::conv2d(x, weight, {}, window, 1), op::conv2d_input_grad(grad, weight, x.sizes(), window, 1),
          op::conv2d_weight_grad(grad, x, window, 1)};
}

// `change(x, grad)` turns ordinary images into those to test.
void check_errors_are_local(const std::function<void(const Tensor&, const Tensor&)>& change) {
  manual_seed(4);
  const std::tuple<DimVector, int64_t, int64_t, int64_t> cases[] = {{{3, 19, 22, 21}, 37, 3, 1},
                                                                    {{3, 16, 18, 19}, 24, 5, 2},
                                                                    {{13, 16, 30, 31}, 16, 3, 3},
                                                                    {{3, 32, 20, 20}, 32, 3, 0}};
  for (const auto& [sizes, filters, taps, padding] : cases) {
    CAPTURE(IntArrayRef(sizes));
    const Window window = Window::from(taps, 1, padding, 1);
    const Tensor x = randn(sizes);
    const Tensor weight = randn({filters, sizes[1], taps, taps});
    const Tensor grad = randn_like(op::conv2d(x, weight, {}, window, 1));
    REQUIRE(cpu::winograd::suits({cpu::Images(grad), cpu::Images(x), cpu::Images(weight), window, 1}));
    change(x, grad);
    const Tensors wide = {x.to(kFloat64), weight.to(kFloat64), grad.to(kFloat64)};
    const Tensors exact = convolved(wide[0], wide[1], wide[2], window);
    // The transform mixes a filter's taps, so each counts as its largest.
    const Tensor largest_taps = wide[1].abs().amax({2, 3}, true).expand_as(weight);
    const Tensors terms = convolved(wide[0].abs(), largest_taps, wide[2].abs(), window);
    on_each_simd_target([&] {
      const Tensors results = convolved(x, weight, grad, window);
      const ThreadCount other(3);
      const Tensors again = convolved(x, weight, grad, window);
      for (size_t i = 0; i < results.size(); ++i) {
        CAPTURE(i);
        CAPTURE(((results[i] - exact[i]).abs() / terms[i]).nan_to_num().max().item<double>());
        CHECK(((results[i] - exact[i]).abs() <= 1e-4 * terms[i]).all().item<bool>());
        CHECK(again[i].equal(results[i]));
      }
    });
  }
}

Tensor square_at(const Tensor& images, int64_t first, int64_t side) {
  return images.narrow(2, first, side).narrow(3, first, side);
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("a large pixel disturbs no result of which it is not a term") {
  for (const double large : {30.0, -1e4, 1e20}) {
    CAPTURE(large);
    check_errors_are_local([&](const Tensor& x, const Tensor& grad) {
      square_at(x, 9, 1)[0].fill_(large);
      square_at(grad, 4, 9)[0].zero_();
      square_at(grad, 0, 1)[1].fill_(large);
    });
  }
}

TEST_CASE("a large value in one channel, or at an edge, stays among its own terms too") {
  check_errors_are_local([](const Tensor& x, const Tensor& grad) {
    x[0][5][-1][-1] = 1e8;
    grad[2][7][-1][3] = -1e8;
  });
}

TEST_CASE("windows of zeros give exact zeros, and faint regions keep their accuracy") {
  for (const double faint : {0.0, 1e-9}) {
    check_errors_are_local([&](const Tensor& x, const Tensor& grad) {
      x.narrow(3, 7, x.size(3) - 7).mul_(faint);
      grad.narrow(3, 0, 7).mul_(faint);
      grad.narrow(2, 5, 6).mul_(faint);
    });
  }
}

TEST_CASE("pixels of widely different sizes keep their accuracy") {
  check_errors_are_local([](const Tensor& x, const Tensor& grad) {
    for (const Tensor& images : {x, grad}) images.mul_((randn_like(images.narrow(1, 0, 1)) * 5).exp());
  });
}

TEST_CASE("a channel of large values and small weights does not hide a large pixel in another") {
  const Tensor x = randn({4, 16, 16, 16});
  const Tensor weight = randn({16, 16, 3, 3});
  x.select(1, 3).mul_(1e8);
  weight.select(1, 3).mul_(1e-8);
  square_at(x, 5, 1).select(1, 9).fill_(1e6);
  const Tensor exact = conv2d(x.to(kFloat64), weight.to(kFloat64), {}, 1, 1);
  CHECK_CLOSE(square_at(conv2d(x, weight, {}, 1, 1), 7, 9), square_at(exact, 7, 9), 1e-4);
}

TEST_CASE("large pixels beside a gradient that ReLU has masked leave the other taps accurate") {
  check_errors_are_local([](const Tensor& x, const Tensor& grad) {
    for (const int64_t place : {2, 9, 13}) square_at(x, place, 1)[place % 3].fill_(1e8);
    grad.relu_();
  });
}

TEST_CASE("an output that is computed again gets its bias and its activation") {
  const Tensor x = zeros({4, 16, 16, 16});
  square_at(x, 5, 1).fill_(1e6);
  square_at(x, 7, 2).fill_(1);
  const Tensor weight = randn({16, 16, 3, 3});
  const Tensor bias = randn({16});
  const Tensor y = conv2d_relu(x, weight, bias, 1, 1);
  const Tensor exact = conv2d(x.to(kFloat64), weight.to(kFloat64), bias.to(kFloat64), 1, 1).relu();
  CHECK_CLOSE(square_at(y, 7, 9), square_at(exact, 7, 9), 1e-5);
  CHECK_SAME(square_at(y, 0, 4), square_at(exact, 0, 4));
}

TEST_SUITE_END();

}  // namespace tenon::test
