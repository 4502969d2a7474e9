// The kernels that combine elements, from sums to pooling and norms, across vectors and tasks.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>
#include <vector>

#include "checks.h"
#include "ops/norm/ops.h"

namespace tenon::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE("sums, extremes and sorts of rows of any length match plain loops") {
  manual_seed(3);
  on_each_simd_target([] {
    for (const int64_t length : {15, 16, 17, 63, 64, 65, 130, 1000}) {
      const Tensor x = randint(-20, 20, {length}, kFloat32) * 0.375;
      const std::vector<double> values = values_of(x);
      CHECK_VALUES(x.sum(), std::accumulate(values.begin(), values.end(), 0.0));
      CHECK_VALUES(x.amin(), std::ranges::min(values));
      CHECK_VALUES(x.argmax(), std::ranges::max_element(values) - values.begin());
      std::vector<int64_t> order(length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-values[i], i); });
      CHECK_SAME(x.argsort(0, true), tensor(order));
      CHECK_SAME((x * 8).to(kInt64).argsort(0, true), tensor(order));
      x[length - 2] = NAN;
      CHECK(x.amax().isnan().item<bool>());
      CHECK_VALUES(x.argmin(), length - 2);
      CHECK_VALUES(x.argsort()[-1], length - 2);
    }
  });
}

TEST_CASE("reductions match plain loops, and long sums stay accurate") {
  const Tensor x = randint(-50, 50, {70, 3, 1100}, kFloat32);
  const auto in = x.accessor<float, 3>();
  std::vector<double> over_first(3300);
  std::vector<double> over_outer(3);
  std::vector<double> largest(210, -HUGE_VAL);
  std::vector<double> where_largest(210);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const double value = in[i / 3300][i / 1100 % 3][i % 1100];
    over_first[i % 3300] += value;
    over_outer[i / 1100 % 3] += value;
    if (value > largest[i / 1100]) where_largest[i / 1100] = static_cast<double>(i % 1100);
    largest[i / 1100] = std::max(largest[i / 1100], value);
  }
  for (const Tensor& layout : {x, in_reverse_order(x), with_gaps(x).to(kInt16)}) {
    CHECK(values_of(layout.sum(0)) == over_first);
    CHECK(values_of(layout.sum({0, 2})) == over_outer);
    CHECK(values_of(layout.amax(2)) == largest);
    CHECK(values_of(-(-layout).amin(2)) == largest);
    CHECK(values_of(layout.argmax(2)) == where_largest);
    CHECK(values_of((-layout).argmin(2)) == where_largest);
  }
  const Tensor tenths = full({1 << 21, 2}, 0.1F);
  CHECK_CLOSE(tenths.sum(), tensor(double{0.1F} * (1 << 22), kFloat64), 1e-6);
  CHECK_CLOSE(tenths.sum(0)[1], tensor(double{0.1F} * (1 << 21), kFloat64), 1e-6);
}

TEST_CASE("cumprod's gradient matches a plain loop at every length, around zeros too") {
  for (int64_t length = 1; length < 40; ++length) {
    const Tensor x = randn({length}, kFloat64);
    if (length % 3 == 0) x[length / 2] = 0;
    const Tensor grad = randn_like(x);
    const std::vector<double> factors = values_of(x);
    const std::vector<double> terms = values_of(grad);
    std::vector<double> expected(length);
    for (int64_t i = 0; i < length; ++i) {
      double others = 1;
      for (int64_t j = 0; j < length; ++j) {
        if (j != i) others *= factors[j];
        if (j >= i) expected[i] += terms[j] * others;
      }
    }
    x.requires_grad_();
    CHECK_CLOSE(autograd::grad({x.cumprod(0)}, {x}, {grad})[0], tensor(expected, kFloat64), 1e-12);
  }
}

TEST_CASE("pooling, batch norm and softmax match their references across tasks") {
  manual_seed(4);
  for (const int64_t channels : {1, 3, 16, 37}) {
    for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
      const Tensor x = randn({3, channels, 70, 61}).contiguous(format);
      check_against_float64([](const auto& v) { return max_pool2d(v[0], 2); }, {x});
      check_against_float64([](const auto& v) { return max_pool2d(v[0], 3, 2, 1, 1, true); }, {x});
      check_against_float64([](const auto& v) { return adaptive_avg_pool2d(v[0], {6, 9}); }, {x});
      check_against_float64([](const auto& v) { return batch_norm(v[0], {}, {}, {v[1], v[2], true}); },
                            {x, randn({channels}), randn({channels})});
    }
  }
  for (const int64_t length : {1, 10, 16, 1031}) {
    check_against_float64([](const auto& v) { return softmax(v[0], 1); }, {randn({9, length}) * 5});
    check_against_float64([](const auto& v) { return log_softmax(v[0], 0); }, {randn({length, 9}) * 5});
  }
}

TEST_CASE("softmax over a few classes at many pixels treats each pixel as it would a row") {
  manual_seed(6);
  for (const int64_t pixels : {16, 19, 531}) {
    const Tensor x = randn({7, 5, pixels}) * 5;
    check_against_float64([](const auto& v) { return softmax(v[0], 1); }, {x});
    check_against_float64([](const auto& v) { return log_softmax(v[0], -2); }, {x});
    x[0][1][2] = NAN;
    x[1][0][3] = INFINITY;
    x[2][4][4] = -INFINITY;
    x[3].select(1, 5).fill_(-INFINITY);
    CHECK_CLOSE(softmax(x, 1), softmax(x.mT(), 2).mT(), 1e-6);
    CHECK_CLOSE(log_softmax(x, 1), log_softmax(x.mT(), 2).mT(), 1e-6);
  }
}

TEST_CASE("row kernels widen 16-bit floats task by task, not whole") {
  const ThreadCount count(2);
  const Tensor labels = randint(500, {700});
  const std::function<Tensor(const Tensor&)> layers[] = {
      [](const Tensor& x) { return softmax(x, 1); }, [](const Tensor& x) { return layer_norm(x, {500}); },
      [&](const Tensor& x) { return cross_entropy(x, labels, {.reduction = Reduction::None}); }};
  for (const auto& layer : layers) {
    const Tensor x = randn({700, 500}, kFloat16).requires_grad_();
    const Tensor wide = x.detach().to(kFloat32).requires_grad_();
    const Tensor expected = layer(wide);
    const Tensor grad = randn_like(expected).to(kFloat16);
    reset_peak_memory_stats();
    const Tensor y = layer(x);
    y.backward(grad);
    CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < x.nbytes());
    expected.backward(grad.to(kFloat32));
    CHECK_SAME(y, expected.to(kFloat16));
    CHECK_CLOSE(x.grad(), wide.grad(), 2e-3);
  }
}

TEST_CASE("a long sequence is averaged in segments as it would be whole") {
  for (const bool count_padding : {false, true}) {
    for (const auto& [taps, stride, padding] :
         {std::tuple(5, 1, 2), std::tuple(4, 3, 1), std::tuple(2, 3, 0)}) {
      const Tensor x = randn({2, 1, 12'502}).requires_grad_();
      const Tensor y = avg_pool1d(x, taps, stride, padding, true, count_padding);
      // A column of an image is never cut.
      const Tensor whole =
          avg_pool2d(x.unsqueeze(3), {taps, 1}, {stride, 1}, {padding, 0}, true, count_padding).squeeze(3);
      CHECK_CLOSE(y, whole, 1e-6);
      const Tensor grad = randn_like(y);
      CHECK_CLOSE(autograd::grad({y}, {x}, {grad})[0], autograd::grad({whole}, {x}, {grad})[0], 1e-6);
    }
  }
}

TEST_CASE("the average of a large window stays accurate") {
  for (const int64_t channels : {1, 17}) {
    const Tensor x = full({1, channels, 300, 301}, 0.1F).contiguous(MemoryFormat::ChannelsLast);
    on_each_simd_target([&] {
      CHECK_CLOSE(adaptive_avg_pool2d(x, {1, 1}) * 10, ones({1, channels, 1, 1}), 5e-6);
      CHECK_CLOSE(avg_pool2d(x, 150) * 10, ones({1, channels, 2, 2}), 5e-6);
    });
  }
  check_against_float64([](const auto& v) { return adaptive_avg_pool2d(v[0], {1, 2}); },
                        {randn({2, 19, 33, 41})});
}

TEST_CASE("batch statistics survive a mean that dwarfs the spread") {
  const Tensor x = randn({5000, 3}) + 1e4;
  const auto [y, mean, variance] = op::batch_norm_training(x, {}, {}, 1e-5);
  CHECK_CLOSE(variance, x.to(kFloat64).var(0, false), 1e-6);
}

TEST_CASE("every threaded kernel gives the same bits at any thread count") {
  const auto run = [](int threads) {
    const ThreadCount count(threads);
    manual_seed(5);
    std::vector<Tensor> results;
    for (const Dtype dtype : {kFloat32, kFloat64}) {
      const Tensor x = randn({6, 9, 30, 31}, TensorOptions(dtype).requires_grad(true));
      const Tensor w = randn({40, 9, 3, 3}, TensorOptions(dtype).requires_grad(true));
      const Tensor features =
          max_pool2d(batch_norm(conv2d(x, w, {}, 1, 1), {}, {}, {.training = true}), 3, 2);
      const Tensor rows =
          dropout(features, 0.2, true).reshape({-1, 120}).index_select(0, randint(420, {600}));
      const Tensor loss = matmul(rows, rows.t()).mul(0.01).log_softmax(1).tanh().sum(0).mean();
      for (const Tensor& gradient : autograd::grad({loss}, {x, w})) results.push_back(gradient);
      results.push_back(loss);
    }
    return results;
  };
  const std::vector<Tensor> serial = run(1);
  for (const int threads : {2, 5}) {
    const std::vector<Tensor> parallel = run(threads);
    for (size_t i = 0; i < serial.size(); ++i) CHECK_SAME(parallel[i], serial[i]);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
