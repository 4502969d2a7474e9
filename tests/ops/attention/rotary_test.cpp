#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

// The definition, element by element, for x [T, D].
Tensor turned_by_loops(const Tensor& x, const RotaryEmbeddingOptions& options) {
  const Tensor wide = x.to(kFloat64);
  Tensor result = empty_like(wide);
  const auto from = wide.accessor<double, 2>();
  const auto to = result.accessor<double, 2>();
  const int64_t pairs = x.size(1) / 2;
  for (int64_t t = 0; t < x.size(0); ++t) {
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<double>(options.offset + t) /
                           std::pow(options.base, static_cast<double>(i) / static_cast<double>(pairs));
      const int64_t a = options.interleaved ? 2 * i : i;
      const int64_t b = options.interleaved ? 2 * i + 1 : i + pairs;
      to[t][a] = from[t][a] * std::cos(angle) - from[t][b] * std::sin(angle);
      to[t][b] = from[t][a] * std::sin(angle) + from[t][b] * std::cos(angle);
    }
  }
  return result;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("the rotary embedding follows its definition, at large positions too") {
  manual_seed(5);
  for (const RotaryEmbeddingOptions& options : std::vector<RotaryEmbeddingOptions>{
           {}, {.base = 500000, .offset = 100'000'037}, {.base = 30, .offset = -70, .interleaved = true}}) {
    const Tensor x = randn({150, 38});
    CHECK_CLOSE(rotary_embedding(x, options), turned_by_loops(x, options), 2e-7);
    CHECK_CLOSE(rotary_embedding(x.to(kFloat64), options), turned_by_loops(x, options), 2e-8);
  }
}

TEST_CASE("rotated heads keep their layout, and a position its bits whatever the offset and the threads") {
  const Tensor heads = randn({3, 200, 2, 4, 16}).permute({2, 0, 3, 1, 4})[1];
  const Tensor turned = rotary_embedding(heads);
  CHECK(turned.transpose(1, 2).is_contiguous());
  CHECK_CLOSE(turned[2][1], turned_by_loops(heads[2][1], {}), 2e-7);
  CHECK_SAME(rotary_embedding(heads.narrow(2, 131, 1), {.offset = 131}), turned.narrow(2, 131, 1));
  const ThreadCount threads(5);
  CHECK_SAME(rotary_embedding(in_reverse_order(heads)), turned);
}

TEST_CASE("the rotary embedding takes its frequencies and each row's position") {
  const Tensor x = randn({2, 3, 5, 8});
  const Tensor frequencies = pow(30.0, arange(4, kFloat64) / -4);
  const Tensor positions = stack({arange(5) + 1'000'000, arange(5).flip({0})});
  for (const bool interleaved : {false, true}) {
    const Tensor turned = rotary_embedding(
        x, {.offset = 2, .interleaved = interleaved, .frequencies = frequencies, .positions = positions});
    CHECK_CLOSE(turned[0][2],
                turned_by_loops(x[0][2], {.base = 30, .offset = 1'000'002, .interleaved = interleaved}),
                2e-7);
    CHECK_CLOSE(turned[1][0].flip({0}),
                turned_by_loops(x[1][0].flip({0}), {.base = 30, .offset = 2, .interleaved = interleaved}),
                2e-7);
  }
  CHECK_ERROR(rotary_embedding(x, {.frequencies = ones({8})}), "frequencies");
  CHECK_ERROR(rotary_embedding(x, {.positions = arange(4)}), "[T] or [B,T]");
}

TEST_CASE("the rotary embedding names what is wrong with a call") {
  CHECK_ERROR(rotary_embedding(ones({4, 3})), "rotary_embedding:", "even D", "[4, 3]");
  CHECK_ERROR(rotary_embedding(ones({4})), "[...,T,D]");
  CHECK_ERROR(rotary_embedding(ones({4, 2}, kInt64)), "floating point");
  CHECK_ERROR(rotary_embedding(ones({4, 2}), {.base = 0}), "base");
  CHECK_ERROR(rotary_embedding(ones({4, 2}), {.offset = INT64_MAX}), "offset");
}

TEST_SUITE_END();

}  // namespace tenon::test
