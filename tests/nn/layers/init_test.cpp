#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

namespace init = nn::init;

// [K, C, R, S] = [96, 32, 3, 5], which lies in memory as KRSC: a fan in of 480, and a fan out of 1,440.
Tensor filters() { return nn::Conv2d(32, 96, {3, 5}).weight; }

// Over 46,080 values, 2% is six standard errors of the deviation, and four of the mean.
void check_moments(const Tensor& values, double mean, double deviation) {
  CHECK_CLOSE(stack({values.mean() - mean, values.std() - deviation}) / deviation, zeros({2}), 0.02);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("Kaiming and Xavier take their fans from a KRSC weight's shape") {
  manual_seed(0);
  CHECK_VALUES(
      tensor({init::calculate_gain(kConv2D), init::calculate_gain(kTanh), init::calculate_gain(kReLU),
              init::calculate_gain(kLeakyReLU, 0.2), init::calculate_gain(kSELU)}),
      {1.0, 1.6666667, 1.4142136, 1.3867505, 0.75});
  check_moments(init::kaiming_normal_(filters()), 0, std::sqrt(2.0 / 480));
  check_moments(init::kaiming_normal_(filters(), 0, kFanOut, kTanh), 0, 5.0 / 3 / std::sqrt(1440));
  check_moments(init::kaiming_uniform_(filters(), 2), 0, std::sqrt(0.4 / 480));
  check_moments(init::xavier_normal_(filters(), 3), 0, 3 / std::sqrt(960));
  check_moments(init::xavier_uniform_(filters()), 0, 1 / std::sqrt(960));
  CHECK_CLOSE(init::xavier_uniform_(filters()).abs().max(), tensor(std::sqrt(3.0 / 960)), 1e-4);
  check_moments(init::uniform_(filters(), 1, 4), 2.5, std::sqrt(0.75));
  check_moments(init::normal_(filters(), -1, 4), -1, 4);
}

TEST_CASE("a truncated normal has its exact moments, in a wide, a narrow and a remote range") {
  manual_seed(0);
  // The bounds, mean and deviation of a truncated standard normal.
  const double cases[][4] = {{-2, 2, 0, 0.879626},
                             {-0.1, 0.4, 0.146901, 0.143717},
                             {1, HUGE_VAL, 1.525135, 0.446204},
                             {-HUGE_VAL, -10, -10.098093, 0.097187}};
  for (const auto& [low, high, mean, deviation] : cases) {
    const Tensor z = (init::trunc_normal_(filters(), 3, 2, 3 + 2 * low, 3 + 2 * high) - 3) / 2;
    check_moments(z, mean, deviation);
    CHECK((z >= low - 1e-6).logical_and(z <= high + 1e-6).all().item<bool>());
  }
}

TEST_CASE("orthogonal_ gives orthonormal rows or columns, without a bias in sign") {
  manual_seed(0);
  const Tensor wide = init::orthogonal_(filters(), 2).flatten(1);
  CHECK_CLOSE(wide.mm(wide.t()), eye(96) * 4, 1e-6);
  for (const int64_t rows : {75, 200}) {
    const Tensor tall = init::orthogonal_(empty({rows, 75}, kFloat64));
    CHECK_CLOSE(tall.t().mm(tall), eye(75), 1e-14);
  }
  Tensor sum = zeros({2, 2});
  for (int i = 0; i < 400; ++i) sum += init::orthogonal_(empty({2, 2}));
  CHECK_CLOSE(sum / 400, zeros({2, 2}), 0.15);
}

TEST_CASE(
    "every initialiser is in place and unrecorded, ignores strides, and takes kMeta and empty tensors") {
  const std::function<Tensor(const Tensor&)> initialisers[] = {
      [](const Tensor& t) { return init::uniform_(t); },
      [](const Tensor& t) { return init::normal_(t); },
      [](const Tensor& t) { return init::trunc_normal_(t); },
      [](const Tensor& t) { return init::orthogonal_(t); },
      [](const Tensor& t) { return init::kaiming_uniform_(t); },
      [](const Tensor& t) { return init::kaiming_normal_(t); },
      [](const Tensor& t) { return init::xavier_uniform_(t); },
      [](const Tensor& t) { return init::xavier_normal_(t); }};
  for (const auto& initialise : initialisers) {
    const Tensor krsc = nn::Conv2d(3, 4, 2).weight;
    manual_seed(1);
    CHECK(initialise(krsc).is_same(krsc));
    CHECK(krsc.is_leaf());
    manual_seed(1);
    CHECK(initialise(empty({1 << 20, 1 << 20}, kMeta)).is_meta());
    CHECK(initialise(empty({0, 0})).numel() == 0);
    CHECK_SAME(initialise(empty({4, 3, 2, 2})), krsc);
  }
  CHECK_VALUES(init::eye_(variable({2, 3})), {{1, 0, 0}, {0, 1, 0}});
  CHECK_VALUES(
      stack({init::constant_(variable({}), 7), init::zeros_(variable({})), init::ones_(variable({}))}),
      {7, 0, 1});
  CHECK_ERROR(init::kaiming_normal_(ones({3})), "kaiming_normal_:", "[3]");
  CHECK_ERROR(init::orthogonal_(ones({3})), "orthogonal_:", "[3]");
  CHECK_ERROR(init::eye_(ones({3})), "eye_:", "[3]");
  CHECK_ERROR(init::trunc_normal_(ones({3}), 0, 1, 2, 1), "trunc_normal_:", "in order");
  CHECK_ERROR(init::trunc_normal_(ones({3}), 0, 1, INFINITY, INFINITY), "trunc_normal_:");
  CHECK_ERROR(init::zeros_(nn::Parameter()), "zeros_:", "undefined");
}

TEST_SUITE_END();

}  // namespace tenon::test
