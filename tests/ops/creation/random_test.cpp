// The CPU's random kernels, against the plain generator that the GPU's kernels call.

#include "checks.h"
#include "core/src/random/philox.h"
#include "ops/creation/ops.h"

namespace tenon::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE("each element gets its own words of the stream, also where the counter carries") {
  constexpr int64_t kCount = 5003;
  constexpr int64_t kRange = 1'000'003;
  for (const uint64_t offset : {uint64_t{0}, (uint64_t{1} << 32) - 37, (uint64_t{7} << 60) + 5}) {
    const RandomStream stream{.key = 0xF123'4567'89AB'CDEF, .offset = offset};
    std::vector<float> floats;
    std::vector<double> doubles;
    std::vector<int64_t> integers;
    for (int64_t i = 0; i < kCount; ++i) {
      floats.push_back(static_cast<float>(detail::philox(stream, i / 4)[i % 4] >> 8) * 0x1p-24F);
      doubles.push_back(static_cast<double>(detail::random_bits(stream, i) >> 11) * 0x1p-53);
      integers.push_back(static_cast<int64_t>(detail::random_bits(stream, i) % kRange));
    }
    on_each_simd_target([&] {
      CHECK_SAME(op::uniform(empty({kCount}), 0, 1, stream), tensor(floats));
      CHECK_SAME(op::uniform(empty({kCount}, kFloat64), 0, 1, stream), tensor(doubles, kFloat64));
      CHECK_SAME(op::random_integers(empty({kCount}, kInt64), 0, kRange, stream), tensor(integers));
      CHECK_SAME(op::dropout(ones({kCount}), 0.5, stream), (tensor(floats) >= 0.5) * 2.0F);
    });
  }
}

TEST_CASE("a 16-bit uniform number is the float32 one, rounded to the nearest value inside the range") {
  for (const Dtype dtype : {kFloat16, kBFloat16}) {
    for (const auto& [from, to] : {std::pair(0.0, 1.0), {-1.0, 0.0}, {2.0, 3.0}, {-0.7, -0.1}, {0.1, 0.3}}) {
      CAPTURE(from);
      const Tensor exact = empty({100'000}).uniform_(from, to, Generator(5));
      const Tensor draws = empty({100'000}, dtype).uniform_(from, to, Generator(5)).to(kFloat64);
      CHECK(((draws >= from) & (draws < to)).all().item<bool>());
      const double spacing = (dtype == kFloat16 ? 0x1p-10 : 0x1p-7) * std::max(-from, to);
      CHECK((draws - exact).abs().max().item<double>() <= spacing);
    }
    CHECK_VALUES(empty({2}, dtype).uniform_(3, 3), {3, 3});
  }
  CHECK_ERROR(empty({2}, kFloat16).uniform_(0, 1e5), "uniform_:", "float16");
  CHECK(empty({1000}, kFloat16).exponential_(1e7).min().item<double>() > 0);
}

TEST_CASE("bernoulli decides a small probability by float64 numbers") {
  const Tensor draws = empty({200'000}).bernoulli_(4e-5, Generator(1));
  CHECK(draws.any().item<bool>());
  CHECK_SAME(draws, rand({200'000}, Generator(1), kFloat64) < 4e-5);
}

TEST_CASE("multinomial never draws a class without weight") {
  for (const auto& [dtype, least] :
       {std::pair(kFloat64, 0x1p-1074), {kFloat16, 0x1p-24}, {kBFloat16, 0x1p-126}}) {
    const Tensor weights = tensor({0.0, 1000.0, 0.0, least, 0.0}, dtype).expand({200, 5});
    CHECK_SAME(multinomial(weights, 2), tensor({1, 3}).expand({200, 2}));
    CHECK((multinomial(weights, 50, true) % 2 == 1).all().item<bool>());
    CHECK_ERROR(multinomial(weights, 3), "multinomial:", "3 samples", "2 weights above 0");
  }
  CHECK_ERROR(multinomial(tensor({{1.0, 1.0}, {0.0, 1.0}}), 2), "1 weights above 0");
}

TEST_SUITE_END();

}  // namespace tenon::test
