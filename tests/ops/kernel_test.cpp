// The fast kernels at the sizes where they break: tails of vectors, tiles, blocks and tasks.

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>
#include <vector>

#include "builtins.h"
#include "checks.h"
#include "lookahead.h"
#include "strided_copy.h"
#include "weighted_rows.h"
#include "window.h"

namespace tenon::test {
namespace {

constexpr MemoryFormat kChannelsLast = MemoryFormat::ChannelsLast;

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

// Runs `f` forward and backward in float32, on the kernels, and in float64, on the references.
void check_against_float64(const std::function<Tensor(const std::vector<Tensor>&)>& f,
                           const std::vector<Tensor>& inputs) {
  const auto results_in = [&](Dtype dtype) {
    std::vector<Tensor> leaves;
    leaves.reserve(inputs.size());
    for (const Tensor& input : inputs) leaves.push_back(input.to(dtype).detach().requires_grad_());
    const Tensor output = f(leaves);
    const Tensor weights = randn(output.sizes(), Generator(3)).to(dtype);
    std::vector<Tensor> results = autograd::grad({output}, leaves, {weights});
    results.push_back(output);
    return results;
  };
  const std::vector<Tensor> exact = results_in(kFloat64);
  on_each_simd_target([&] {
    const std::vector<Tensor> fast = results_in(kFloat32);
    for (size_t i = 0; i < fast.size(); ++i) CHECK_CLOSE(fast[i], exact[i], 5e-6);
  });
}

double ulp_error(float got, double wanted) {
  const auto rounded = static_cast<float>(wanted);
  if (std::isnan(got) != std::isnan(rounded)) return INFINITY;
  if (got == rounded || std::isnan(got)) return 0;
  if (std::isinf(wanted)) return INFINITY;
  return std::abs(got - wanted) / std::ldexp(1.0, std::max(std::ilogb(wanted), -126) - 23);
}

double worst_ulp(const Tensor& x, const Tensor& y, double (*exact)(double)) {
  double worst = 0;
  for (int64_t i = 0; i < x.numel(); ++i) {
    worst = std::max(worst, ulp_error(y.data_ptr<float>()[i], exact(x.data_ptr<float>()[i])));
  }
  return worst;
}

// Room for `count` elements, `shift` past the start of a cache line, between guards of -1.
class Guarded {
 public:
  Guarded(int64_t count, int64_t shift, Dtype dtype)
      : all_(full({kGuard + shift + count + kGuard}, -1, dtype)),
        inside_(all_.narrow(0, kGuard + shift, count)) {
    REQUIRE(detail::covers_whole_lines(all_.data_ptr(), 0));
  }

  const Tensor& inside() const { return inside_; }
  bool holds_only(const Tensor& expected) const {
    return equal(inside_, expected.flatten()) &&
           (all_.slice(0, 0, inside_.storage_offset()) == -1).all().item<bool>() &&
           (all_.slice(0, -kGuard) == -1).all().item<bool>();
  }

 private:
  static constexpr int64_t kGuard = 128;

  Tensor all_;
  Tensor inside_;
};

// Small whole numbers, so that every order of the additions is exact.
template <class T>
void check_streamed_row_loops(int64_t width, int64_t shift) {
  const Tensor rows = randint(9, {2, width}, dtype_of<T>);
  const T* const terms[] = {rows.data_ptr<T>(), rows.data_ptr<T>() + width};
  const T weights[] = {2, 3};
  const Guarded sum(width, shift, rows.dtype());
  const Guarded scaled(width, shift, rows.dtype());
  const cpu::RowLoops<T> loops = cpu::row_loops<T>();
  loops.weighted_sum(sum.inside().data_ptr<T>(), terms, weights, 2, width, true);
  const T dot = loops.scale_and_dot(scaled.inside().data_ptr<T>(), terms[0], terms[1], 5, width, true);
  detail::finish_streaming();
  CHECK(sum.holds_only(rows[0] * 2 + rows[1] * 3));
  CHECK(scaled.holds_only(rows[0] * 5));
  CHECK(dot == (rows[0] * rows[1]).sum().item<T>());
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("vector maths is within a few units in the last place over all of float32") {
  std::vector<float> points = {0.0F,   -0.0F,  INFINITY, -INFINITY, NAN,  88.72F,
                               88.73F, -87.4F, -103.9F,  -104.1F,   0.5F, 1.0F};
  for (uint64_t bits = 1; bits < UINT32_MAX; bits += 16411) {
    points.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  const Tensor x = from_blob(points.data(), {std::ssize(points)});
  on_each_simd_target([&] {
    CHECK(worst_ulp(x, x.exp(), std::exp) < 1.5);
    CHECK(worst_ulp(x, x.log(), std::log) < 1.5);
    CHECK(worst_ulp(x, x.tanh(), std::tanh) < 2.5);
    CHECK(worst_ulp(x, x.sqrt(), std::sqrt) <= 0.5);
    CHECK(worst_ulp(x, x.sin(), std::sin) < 1);
    CHECK(worst_ulp(x, x.cos(), std::cos) < 1);
    CHECK(worst_ulp(x, x.tan(), std::tan) < 2);
    CHECK(worst_ulp(x, x.expm1(), std::expm1) < 3);
    CHECK(worst_ulp(x, x.log1p(), std::log1p) < 2);
    CHECK(worst_ulp(x, x.erf(), std::erf) < 3);
    CHECK(worst_ulp(x, x.asin(), std::asin) < 3);
    CHECK(worst_ulp(x, x.acos(), std::acos) < 3);
    CHECK(worst_ulp(x, x.atanh(), std::atanh) < 3);
    CHECK(worst_ulp(x, x.log2(), std::log2) < 1);
    CHECK(worst_ulp(x, x.log10(), std::log10) < 1);
    CHECK(worst_ulp(x, x.atan(), std::atan) < 2);
    CHECK(worst_ulp(x, x.floor(), std::floor) == 0);
    CHECK(worst_ulp(x, x.ceil(), std::ceil) == 0);
    CHECK(worst_ulp(x, x.trunc(), std::trunc) == 0);
    CHECK(worst_ulp(x, x.round(), std::nearbyint) == 0);
  });
}

TEST_CASE("pow, atan2 and fmod are right to the last places, and at every pair of special values") {
  manual_seed(2);
  const Tensor special = tensor({0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 1e-45, -1e-45, 3e38,
                                 -3e38, 16777215.0, HUGE_VAL, -HUGE_VAL, std::nan("")});
  const auto wide = [] { return randn({20000}) * (randn({20000}) * 15).exp(); };
  const Tensor a = cat({special.repeat_interleave(special.numel()), randn({40000}) * 30, wide(), wide()});
  const Tensor b = cat({special.repeat(special.numel()), randn({20000}) * 9,
                        randint(-20, 20, {20000}, kFloat32), randn({20000}), wide()});
  const auto worst = [&](const Tensor& results, double (*exact)(double, double)) {
    double most = 0;
    for (int64_t i = 0; i < a.numel(); ++i) {
      const double wanted = exact(a.data_ptr<float>()[i], b.data_ptr<float>()[i]);
      const float got = results.data_ptr<float>()[i];
      const bool same_sign = std::isnan(wanted) || std::signbit(got) == std::signbit(wanted);
      most = std::max(most, same_sign ? ulp_error(got, wanted) : INFINITY);
    }
    return most;
  };
  on_each_simd_target([&] {
    CHECK(worst(a.pow(b), std::pow) < 0.6);
    CHECK(worst(a.atan2(b), std::atan2) < 2);
    CHECK(worst(a.fmod(b), std::fmod) == 0);
  });
}

TEST_CASE("exact GELU keeps its digits far into the negative tail") {
  const Tensor x = linspace(-5, 8, 20001);
  const Tensor exact = gelu(x.to(kFloat64));
  on_each_simd_target([&] {
    const Tensor error = (gelu(x) - exact).abs();
    CHECK((error / exact.abs().clamp_min(1)).max().item<double>() < 2e-7);
    CHECK((error / exact.abs().clamp_min(1e-30)).max().item<double>() < 3e-5);
  });
}

TEST_CASE("exp gives an element the same bits whatever its neighbours are") {
  const Tensor x = linspace(-87, 87, 4001);
  const Tensor beside_extremes = stack({x, full_like(x, -200)}, 1);
  on_each_simd_target([&] { CHECK_SAME(beside_extremes.exp().select(1, 0), x.exp()); });
}

TEST_CASE("pointwise kernels write every length and alignment exactly, and nothing beside") {
  on_each_simd_target([] {
    const Tensor source = randn({40});
    const Tensor everywhere = source.tanh();
    for (int64_t start = 0; start < 4; ++start) {
      for (int64_t length = 0; length <= 33; ++length) {
        const Tensor buffer = source.clone();
        buffer.narrow(0, start, length).tanh_();
        CHECK_SAME(buffer, cat({source.slice(0, 0, start), everywhere.narrow(0, start, length),
                                source.slice(0, start + length)}));
      }
    }
  });
}

TEST_CASE("the pointwise driver handles any mix of broadcasts, orders and dtypes across blocks") {
  manual_seed(1);
  for (const int64_t inner : {3, 63, 64, 1500}) {
    const int64_t rows = 40000 / inner / 2;
    const Tensor a = randint(-9, 9, {2, rows, inner}, kFloat32);
    for (const Tensor& b :
         {randint(9, {inner}, kFloat32), randint(9, {rows, 1}, kInt16), in_reverse_order(a), with_gaps(a)}) {
      std::vector<double> expected = values_of(a);
      const std::vector<double> factors = values_of(b.expand_as(a));
      for (size_t i = 0; i < expected.size(); ++i) expected[i] *= factors[i];
      CHECK(values_of(a * b) == expected);
      CHECK(values_of(with_gaps(a).mul_(b)) == expected);
    }
  }
}

TEST_CASE("copies transpose blocks of any shape and dtype") {
  for (const Dtype dtype : {kFloat32, kInt16}) {
    for (const auto& [rows, columns] : {std::pair(3, 2), std::pair(67, 130), std::pair(128, 5)}) {
      const Tensor flipped = arange(2 * rows * columns, dtype).view({2, rows, columns}).mT().contiguous();
      const Tensor expected =
          arange(2).view({2, 1, 1}) * rows * columns + arange(columns).unsqueeze(1) + arange(rows) * columns;
      CHECK_SAME(flipped, expected);
    }
  }
}

TEST_CASE("streamed writes fill every length and alignment exactly, and nothing beside") {
  const Tensor source = randint(100, {400}, kInt8);
  on_each_simd_target([&] {
    for (const int64_t shift : {0, 1, 4, 8, 16, 32, 63}) {
      for (const int64_t length : {1, 8, 16, 48, 63, 64, 65, 128, 192, 200}) {
        INFO(length, " elements, shifted by ", shift);
        const Guarded bytes(length, shift, kInt8);
        detail::copy_bytes(bytes.inside().data_ptr(), source.data_ptr<int8_t>() + 3, length, true);
        detail::finish_streaming();
        CHECK(bytes.holds_only(source.narrow(0, 3, length)));
        check_streamed_row_loops<float>(length, shift);
        check_streamed_row_loops<double>(length, shift);
      }
    }
  });
}

TEST_CASE("copies are exact on both sides of the size from which they bypass the cache") {
  // Short of it, at it, and past it with rows that are not whole cache lines.
  for (const auto& [rows, columns] : {std::pair(2047, 1024), std::pair(2048, 1024), std::pair(2049, 1027)}) {
    const Tensor source = arange(2 * rows * columns, kFloat32).view({2, rows, columns});
    CHECK(detail::outgrows_cache(source) == (rows >= 2048));
    for (const Tensor& view : {source, source.mT(), source.transpose(0, 1)}) {
      // Each element is its own position in the source.
      const auto along = [&](int64_t d) { return arange(view.size(d), kFloat32) * view.stride(d); };
      const Tensor expected = along(0).view({-1, 1, 1}) + along(1).view({-1, 1}) + along(2);
      for (const int64_t shift : {0, 1, 8}) {
        INFO(to_string(view.sizes()), " shifted by ", shift);
        const Guarded copy(source.numel(), shift, kFloat32);
        copy.inside().view(view.sizes()).copy_(view);
        CHECK(copy.holds_only(expected));
      }
    }
  }
}

TEST_CASE("tokens are permuted exactly on both sides of the size from which they bypass the cache") {
  constexpr int64_t kTokens = 4096;
  const auto routing = moe::Routing::from_indices(arange(kTokens) % 3, 3);
  for (const int64_t width : {1008, 1024, 1027, 1040}) {
    CAPTURE(width);
    const Tensor tokens = (arange(kTokens * width, kInt32) & 127).to(kFloat32).view({kTokens, width}) +
                          (arange(kTokens) % 5).unsqueeze(1);
    CHECK(detail::outgrows_cache(tokens) == (width >= 1024));
    const Tensor rows = moe::permute(tokens, routing).requires_grad_();
    CHECK(equal(rows, tokens.index_select(0, routing.row_tokens())));
    const Tensor probs = full({kTokens, 1}, 0.5).requires_grad_();
    const Tensor halved = moe::unpermute(rows, routing, probs);
    CHECK(equal(halved * 2, tokens));
    const std::vector<Tensor> grads = autograd::grad({halved}, {rows, probs}, {tokens});
    CHECK(equal(grads[0] * 2, rows));
    CHECK(equal(grads[1], tokens.square().sum(1, true)));
  }
}

TEST_CASE("a lookahead fetches each line of its two arrays once, in order, spread over its steps") {
  constexpr int64_t kLine = 16;
  const std::vector<float> memory(1200);
  const auto check = [&](ArrayRef<float> first, ArrayRef<float> second, int64_t steps, int64_t at_once) {
    INFO(first.size(), " and ", second.size(), " floats in ", steps, " steps, ", at_once, " at once");
    std::vector<const float*> expected;
    for (const ArrayRef<float> array : {first, second}) {
      for (size_t i = 0; i < array.size(); i += kLine) expected.push_back(array.data() + i);
    }
    cpu::Lookahead ahead(first, second, steps);
    std::vector<const float*> fetched;
    const auto note = [&](const float* line) { fetched.push_back(line); };
    int64_t most_at_once = 0;
    for (int64_t done = 0; done < steps; done += at_once) {
      const int64_t before = std::ssize(fetched);
      ahead.advance(at_once, note);
      most_at_once = std::max(most_at_once, std::ssize(fetched) - before);
    }
    CHECK(fetched == expected);
    // A fair share, and a part of a line from each array.
    CHECK(most_at_once <= at_once * (std::ssize(expected) * kLine / steps + 1) / kLine + 2);
    ahead.advance(steps, note);
    CHECK(fetched.size() == expected.size());
  };
  for (const size_t first : {0, 1, 16, 17, 500}) {
    for (const size_t second : {0, 15, 32, 333}) {
      for (const auto& [steps, at_once] : {std::pair(1, 1), {7, 1}, {96, 12}, {5000, 100}}) {
        for (const int64_t shift : {0, 5})
          check({&memory[shift], first}, {&memory[600 + shift], second}, steps, at_once);
      }
    }
  }
}

TEST_CASE("the 16-bit floats convert in SIMD as they do one by one") {
  const Tensor every_pattern = arange(1 << 16).to(kInt16);
  const Tensor floats = randint(INT32_MIN, INT32_MAX, {100003}, kInt32).view(kFloat32);
  on_each_simd_target([&] {
    for (const Dtype dtype : {kFloat16, kBFloat16}) {
      const Tensor exact = every_pattern.view(dtype).to(kFloat32);
      const Tensor halfway = (exact.slice(0, 1) + exact.slice(0, 0, -1)) / 2;
      // Gaps make a copy go one by one.
      CHECK(allclose(exact, with_gaps(every_pattern.view(dtype)).to(kFloat32), 0, 0, true));
      for (const Tensor& x : {floats, halfway})
        CHECK(allclose(x.to(dtype), with_gaps(x).to(dtype), 0, 0, true));
    }
  });
}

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

TEST_CASE("products match OpenBLAS's doubles when they are tall, long or a few rows") {
  manual_seed(7);
  const std::array<int64_t, 3> cases[] = {{1601, 270, 33}, {390, 9, 300}, {130, 70, 2100},
                                          {1, 301, 1100},  {2, 33, 19},   {29, 7, 999}};
  for (const auto& [m, n, k] : cases) {
    const Tensor a = randn({m, k});
    const Tensor b = randn({k, n});
    const Tensor bias = randn({n});
    const Tensor exact = mm(a.to(kFloat64), b.to(kFloat64));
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

TEST_CASE("a product large enough for OpenBLAS is right in every tile") {
  const Tensor a = randn({1030, 1027});
  const Tensor b = randn({1041, 1027});
  const Tensor bias = randn({1041});
  const Tensor rows = tensor({0, 255, 256, 700, 1029});
  CHECK_CLOSE(linear(a, b, bias).index_select(0, rows),
              product_by_loops(a.index_select(0, rows), b.t()) + bias, 2e-6);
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
    check_against_float64([&](const auto& v) { return op::conv2d(v[0], v[1], v[2], window, groups); },
                          {trial % 2 == 0 ? x : x.contiguous(kChannelsLast), w, randn({w.size(0)})});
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

TEST_CASE("pooling, batch norm and softmax match their references across tasks") {
  manual_seed(4);
  for (const int64_t channels : {1, 3, 16, 37}) {
    for (const MemoryFormat format : {MemoryFormat::Contiguous, kChannelsLast}) {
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

TEST_CASE("a gather is right where tasks cut the gathered dimension") {
  // An element of `places` is its own offset, so the right result follows from the index.
  for (const int64_t width : {1, 3, 64, 131}) {
    const Tensor places = arange(50 * width).view({50, width});
    const int64_t rows = 200'003 / width;
    for (const Tensor& index : {randint(50, {rows, width}), randint(50, {rows, 1}).expand({rows, width})}) {
      const Tensor expected = index * width + arange(width);
      CHECK_SAME(places.gather(0, index), expected);
      CHECK_SAME(places.t().gather(1, index.t()), expected.t());
    }
  }
}

TEST_CASE("a few additions to a narrow table are summed wide, and leave its other rows alone") {
  const Tensor index = cat({full({300}, 7, kInt64), tensor({0, 4999})});
  for (const Dtype dtype : {kBool, kInt8, kInt32, kBFloat16}) {
    const Tensor table = randint(2, {5000, 3}, dtype);
    const Tensor rows = ones({302, 3}, dtype);
    const Tensor expected = table.index_add(0, index, rows);
    CHECK_SAME(table.index_add_(0, index, rows), expected);
  }
}

TEST_CASE("many tiny products, and a column times a number, match their references") {
  check_against_float64([](const auto& v) { return bmm(v[0], v[1].mT()); },
                        {randn({9000, 2, 3}), randn({9000, 2, 3})});
  check_against_float64([](const auto& v) { return mm(v[0], v[1]); }, {randn({70, 1}), randn({1, 1})});
}

TEST_CASE("the average of a large window stays accurate") {
  for (const int64_t channels : {1, 17}) {
    const Tensor x = full({1, channels, 300, 301}, 0.1F).contiguous(kChannelsLast);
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
