// The fused attention kernels against their float64 reference, at sizes that span tiles and tasks.

#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;

struct Problem {
  std::vector<int64_t> batch;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  bool causal = false;
  double dropout_p = 0;
  /// A float mask gets a gradient.
  Tensor mask = {};
};

// The query, the key, the value and the output's gradient.
Tensors operands_for(const Problem& problem) {
  const auto matrices = [&](int64_t rows, int64_t columns) {
    std::vector<int64_t> sizes = problem.batch;
    sizes.insert(sizes.end(), {rows, columns});
    return randn(sizes);
  };
  return {matrices(problem.queries, problem.width), matrices(problem.keys, problem.width),
          matrices(problem.keys, problem.value_width), matrices(problem.queries, problem.value_width)};
}

// The output, and then the gradients.
Tensors solve(const Problem& problem, const Tensors& operands, Dtype dtype) {
  Tensors leaves;
  for (int i = 0; i < 3; ++i) leaves.push_back(operands[i].to(dtype).detach().requires_grad_());
  Tensor mask = problem.mask;
  if (mask.defined() && mask.is_floating_point()) {
    mask = leaves.emplace_back(mask.to(promote_types(dtype, kFloat32)).detach().requires_grad_());
  }
  manual_seed(9);
  const Tensor output =
      scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], mask, problem.dropout_p, problem.causal);
  Tensors results = autograd::grad({output}, leaves, {operands[3].to(dtype)});
  results.insert(results.begin(), output.detach());
  return results;
}

void check_all_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    CHECK_CLOSE(actual[result], expected[result], tolerance);
  }
}

std::vector<Problem> problems() {
  manual_seed(1);
  const Tensor late_start = arange(600) >= tensor({{0}, {290}, {600}});
  return {
      {{2, 16}, 70, 70, 8, 8, true},
      {{32}, 270, 290, 2, 3, true},
      {{32}, 5, 140, 3, 5},
      {{}, 300, 300, 17, 9, true},
      {{2}, 131, 270, 16, 24, true},
      {{2}, 270, 131, 5, 33, true, 0.2},
      {{}, 259, 67, 9, 4},
      {{}, 23, 530, 7, 7, false, 0.5},
      {{3}, 1, 1100, 40, 19},
      {{3}, 3, 6, 4, 4, true},
      {{1}, 150, 140, 6, 6, false, 0, rand({150, 140}) < 0.02},
      {{2}, 150, 140, 6, 6, false, 0.1, randn({140, 150}).t()},
      {{2}, 260, 70, 6, 6, false, 0, randn({2, 1, 70})},
      {{2}, 70, 130, 6, 6, false, 0, randn({70, 1})},
      {{3}, 20, 600, 6, 6, false, 0, late_start.unsqueeze(1)},
      {{3}, 2, 600, 6, 6, false, 0, late_start.unsqueeze(1)},
      {{1, 2}, 140, 140, 6, 6, true, 0, (arange(140) >= 19).view({1, 1, 1, 140})},
  };
}

Tensors heads_of(const Tensor& packed, int64_t heads) {
  return packed.unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind(0);
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("attention matches its reference on every SIMD target, with the same bits at any thread count") {
  for (const Problem& problem : problems()) {
    INFO(problem.queries, " queries and ", problem.keys, " keys of width ", problem.width);
    const Tensors operands = operands_for(problem);
    const Tensors expected = solve(problem, operands, kFloat64);
    on_each_simd_target([&] { check_all_close(solve(problem, operands, kFloat32), expected, 4e-6); });
    const Tensors usual = solve(problem, operands, kFloat32);
    for (const int count : {1, 5}) {
      const ThreadCount threads(count);
      check_all_close(solve(problem, operands, kFloat32), usual, 0);
    }
  }
}

TEST_CASE("attention reads 16-bit floats and any strides tile by tile") {
  for (const Problem& problem : {Problem{{2}, 140, 140, 9, 12, true}, Problem{{2}, 2, 520, 9, 12}}) {
    Tensors operands = operands_for(problem);
    for (Tensor& operand : operands) operand = operand.to(kBFloat16).to(kFloat32);
    const Tensors expected = solve(problem, operands, kFloat64);
    check_all_close(solve(problem, operands, kFloat16), expected, 2e-3);
    check_all_close(solve(problem, operands, kBFloat16), expected, 1.6e-2);
    for (const auto restride : {with_gaps, in_reverse_order}) {
      Tensors strided;
      for (const Tensor& operand : operands) strided.push_back(restride(operand));
      check_all_close(solve(problem, strided, kFloat32), solve(problem, operands, kFloat32), 0);
    }
  }
}

TEST_CASE("a row that a mask of the lowest float covers is uniform, in the gradients too") {
  manual_seed(2);
  const Problem problem{{}, 6, 140, 4, 4, false, 0, full({6, 140}, std::numeric_limits<float>::lowest())};
  const Tensors operands = operands_for(problem);
  const Tensors results = solve(problem, operands, kFloat32);
  CHECK_CLOSE(results[0], operands[2].mean(0).expand({6, 4}), 1e-6);
  check_all_close(results, solve(problem, operands, kFloat64), 4e-6);
}

TEST_CASE("a NaN in a query reaches that query's output and no other") {
  for (const int64_t queries : {2, 40}) {
    const Tensor query = randn({queries, 4});
    query[1][2] = NAN;
    const Tensor output = scaled_dot_product_attention(query, randn({600, 4}), randn({600, 3}));
    CHECK_SAME(output.isnan(), (arange(queries) == 1).unsqueeze(1).expand({queries, 3}));
  }
}

TEST_CASE("attention's dropout keeps the right share, scales it up, and differs between heads and calls") {
  manual_seed(3);
  const Tensor blank = zeros({2, 100, 1});
  const auto weights = [&] { return scaled_dot_product_attention(blank, blank, eye(100), {}, 0.25) * 75; };
  const Tensor kept = weights();
  CHECK_CLOSE(kept, kept > 0, 1e-6);
  CHECK_CLOSE(kept.mean(), tensor(0.75), 0.015);
  CHECK(!equal(kept[0], kept[1]));
  CHECK(!equal(kept, weights()));
  CHECK_SAME(scaled_dot_product_attention(blank, blank, eye(100), {}, 1), zeros({2, 100, 100}));
}

TEST_CASE("attention's memory is linear in the length") {
  constexpr int64_t kLength = 2048;
  const ThreadCount threads(2);
  const Tensor padding = (arange(kLength) < kLength - 9).view({1, 1, 1, kLength});
  for (const Problem& problem : {Problem{{1, 1}, kLength, kLength, 8, 8, true, 0.1},
                                 Problem{{1, 1}, kLength, kLength, 8, 8, true, 0, padding},
                                 Problem{{1, 1}, kLength, kLength, 8, 8, false, 0, padding.to(kFloat32)}}) {
    const Tensors operands = operands_for(problem);
    reset_peak_memory_stats();
    const int64_t before = memory_stats().live_bytes;
    solve(problem, operands, kFloat32);
    // The scores would take 16 MiB.
    CHECK(memory_stats().peak_bytes - before < 1 << 20);
  }
}

TEST_CASE("heads that are views of one projection go through attention and back without a copy") {
  const Tensors heads = heads_of(randn({2, 70, 3 * 4 * 8}).requires_grad_(), 4);
  const Tensor output = scaled_dot_product_attention(heads[0], heads[1], heads[2], {}, 0, true);
  CHECK(output.transpose(1, 2).is_contiguous());
  for (const Tensor& gradient : autograd::grad({output}, heads, {randn_like(output)})) {
    CHECK(gradient.transpose(1, 2).is_contiguous());
  }
  const Tensor projection = randn({2, 70, 3, 4, 8}, requires_grad());
  const Tensors views = projection.permute({2, 0, 3, 1, 4}).unbind(0);
  const Tensor loss = scaled_dot_product_attention(views[0], views[1], views[2]).sum();
  CHECK(autograd::grad({loss}, {projection})[0].is_contiguous());

  const Tensor shared = heads[1].narrow(1, 0, 2);
  const Tensor grouped = scaled_dot_product_attention(heads[0], shared, shared, {}, 0, true, {}, true);
  CHECK(grouped.transpose(1, 2).is_contiguous());
  const Tensor repeated = shared.repeat_interleave(2, 1);
  CHECK_SAME(grouped, scaled_dot_product_attention(heads[0], repeated, repeated, {}, 0, true));
}

TEST_CASE("attention names what is wrong with a call") {
  const Tensor x = ones({2, 3, 4});
  const auto attend = [](const auto&... arguments) { return scaled_dot_product_attention(arguments...); };
  CHECK_ERROR(attend(x, x, Tensor()), "scaled_dot_product_attention:", "undefined");
  CHECK_ERROR(attend(x, ones({2, 3, 5}), x), "[2, 3, 4]", "[2, 3, 5]");
  CHECK_ERROR(attend(x, x, ones({2, 2, 4})), "[...,S,Ev]", "[2, 2, 4]");
  CHECK_ERROR(attend(x, x, x.to(kFloat64)), "one dtype");
  CHECK_ERROR(attend(x, x, x, ones({3, 4})), "mask of shape [3, 4]", "[2, 3, 3]");
  CHECK_ERROR(attend(x, x, x, ones({3, 3}, kInt64)), "mask must be bool", "int64");
  CHECK_ERROR(attend(x, x, x, ones({3, 3}), 0, true), "is_causal");
  CHECK_ERROR(attend(x, x, x, Tensor(), 1.5), "dropout_p", "1.5");
  CHECK_ERROR(attend(ones({3, 3, 4}), x, x, Tensor(), 0, false, 1, true), "2 heads", "divide the query's 3");
}

TEST_CASE("attention's backward pass finds the forward pass's weights again, however large the scores") {
  manual_seed(2);
  for (const int64_t queries : {1, 3, 4, 5, 66, 258}) {
    for (const int64_t keys : {1, 7, 300}) {
      for (const bool causal : {false, true}) {
        const Problem problem{{2}, queries, keys, 40, 8, causal};
        Tensors operands = operands_for(problem);
        operands[0] *= 3000;
        operands[1] *= 3000;
        operands[3].fill_(1);
        // Each query's weights add up to 1, whichever key rounding favours.
        on_each_simd_target(
            [&] { CHECK_CLOSE(solve(problem, operands, kFloat32)[3].sum(1), full({2, 8}, queries), 1e-6); });
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
