// The pointwise kernels: their last digits, and the tails of their vectors and blocks.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "checks.h"

namespace tenon::test {
namespace {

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

TEST_SUITE_END();

}  // namespace tenon::test
