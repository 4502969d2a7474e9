// Pooling and reductions with windows that overlap many times.

#include <malloc.h>

#include <cmath>

#include "costs.h"

namespace tenon::test {
namespace {

// The sum over each window of [N,C,H,W], padded with zeros.
Tensor sums_by_unfolding(const Tensor& x, IntArrayRef taps, IntArrayRef stride, IntArrayRef padding) {
  return pad(x, {padding[1], padding[1], padding[0], padding[0]})
      .unfold(2, taps[0], stride[0])
      .unfold(3, taps[1], stride[1])
      .sum({4, 5});
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("wide windows average as narrow ones do, with any stride, padding and divisor") {
  const Tensor x = variable({2, 3, 5, 301});
  for (const auto& [width, step, margin] :
       {std::tuple(80, 1, 0), {131, 3, 65}, {900, 2, 400}, {301, 1, 150}}) {
    CAPTURE(width);
    const DimVector taps = {3, width};
    const DimVector stride = {2, step};
    const DimVector padding = {1, margin};
    const Tensor sums = sums_by_unfolding(x, taps, stride, padding);
    const Tensor counts = sums_by_unfolding(ones_like(x), taps, stride, padding);
    const Tensor y = avg_pool2d(x, taps, stride, padding, false, false);
    CHECK_CLOSE(y, sums / counts, 1e-12);
    CHECK_CLOSE(avg_pool2d(x, taps, stride, padding), sums / (3 * width), 1e-12);
    CHECK_CLOSE(avg_pool2d(x.mT(), {width, 3}, {step, 2}, {margin, 1}, false, true, 7).mT(), sums / 7, 1e-12);
    const Tensor cotangent = randn_like(y);
    CHECK_CLOSE(autograd::grad({y}, {x}, {cotangent})[0],
                autograd::grad({sums / counts}, {x}, {cotangent})[0], 1e-12);
    const Tensor whole = (x.detach() * 1000).to(kInt64);
    CHECK_SAME(avg_pool2d(whole, taps, stride, padding),
               sums_by_unfolding(whole, taps, stride, padding).div(3 * width, "trunc"));
  }
  // The last window of ceil_mode is cut short.
  const Tensor line = x.detach()[0][0];
  CHECK_CLOSE(avg_pool1d(line, 200, 2, 0, true).select(1, -1), line.slice(1, 102).mean(1), 1e-12);
}

TEST_CASE("a huge value or a NaN reaches only the wide windows that hold it") {
  const Tensor x = ones({1, 1, 1000});
  x[0][0][10] = 1e30;
  x[0][0][990] = NAN;
  const Tensor y = avg_pool1d(x, 100, 1).flatten();
  CHECK_SAME(y.slice(0, 11, 891), ones({880}));
  CHECK(y.slice(0, 891).isnan().all().item<bool>());
}

TEST_CASE("wide windows take memory in proportion to the input, forward and backward") {
  const Tensor x = randn({1, 4, 4000}, requires_grad());
  const auto heap_bytes = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    // A graph would hold the table of a window's terms, which is no tensor.
    const int64_t before = heap_bytes();
    Tensor y;
    CHECK(peak_bytes_of([&] { y = avg_pool1d(x.to(dtype), 2000, 1); }) < 40 * x.nbytes());
    CHECK(heap_bytes() - before < 80 * x.nbytes());
    CHECK(peak_bytes_of([&] { y.sum().backward(); }) < 40 * x.nbytes());
  }
  check_against_float64([](const std::vector<Tensor>& in) { return max_pool1d(in[0], 70, 1); },
                        {randn({2, 5, 200})});
}

TEST_CASE("a reduction over unfolded windows does not copy them all") {
  const Tensor windows = randn({2, 4000}).unfold(1, 2000, 1);
  const Tensor copied = windows.contiguous();
  const std::vector<std::function<Tensor(const Tensor&)>> reductions = {
      [](const Tensor& x) { return x.mean(2); }, [](const Tensor& x) { return x.amax({0, 1}); },
      [](const Tensor& x) { return x.std(2); }, [](const Tensor& x) { return x.norm(2, 2); }};
  for (const auto& reduce : reductions) {
    Tensor result;
    CHECK(peak_bytes_of([&] { result = reduce(windows); }) < windows.nbytes() / 3);
    CHECK_CLOSE(result, reduce(copied), 1e-6);
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
