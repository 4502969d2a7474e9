#include <algorithm>
#include <cmath>

#include "checks.h"

namespace tenon::test {
namespace {

using Indices = std::vector<int64_t>;

Indices select_by_loop(const Indices& row, int64_t r, int64_t k, int64_t dilation, int64_t fill) {
  Indices kept;
  for (const int64_t c : row) {
    const int64_t left_over = c % dilation;
    if ((left_over < 0 ? left_over + dilation : left_over) == r % dilation) kept.push_back(c);
  }
  kept.resize(k, fill);
  return kept;
}

Indices row_of(const Tensor& matrices, int64_t batch, int64_t row) {
  const Tensor values = matrices[batch][row].to(kInt64).contiguous();
  return {values.data_ptr<int64_t>(), values.data_ptr<int64_t>() + values.numel()};
}

// All the points of a cloud, from `query` itself to the furthest.
Indices order_by_loop(const std::vector<double>& cloud, int64_t count, int64_t query) {
  const int64_t width = std::ssize(cloud) / count;
  std::vector<std::pair<double, int64_t>> entries;
  for (int64_t i = 0; i < count; ++i) {
    double squared = i == query ? -1 : 0;
    for (int64_t c = 0; c < width; ++c)
      squared += std::pow(cloud[i * width + c] - cloud[query * width + c], 2);
    entries.emplace_back(squared, i);
  }
  std::ranges::sort(entries);
  Indices order;
  for (const auto& entry : entries) order.push_back(entry.second);
  return order;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("dilated_select matches a plain loop, for small, negative and huge numbers") {
  manual_seed(3);
  for (const int64_t limit : {int64_t{30}, int64_t{1} << 33, INT64_MAX}) {
    for (const int64_t dilation : {int64_t{1}, int64_t{3}, int64_t{8}, int64_t{1} << 32}) {
      const Tensor candidates = randint(-limit / 8, limit, {40, 29, 20});
      const Tensor kept = dilated_select(candidates, 5, dilation, -7);
      int64_t wrong_rows = 0;
      for (int64_t b = 0; b < 40; ++b) {
        for (int64_t r = 0; r < 29; ++r)
          wrong_rows += row_of(kept, b, r) != select_by_loop(row_of(candidates, b, r), r, 5, dilation, -7);
      }
      CHECK(wrong_rows == 0);
    }
  }
  CHECK_ERROR(dilated_select(randn({2, 3}), 1, 1), "dilated_select", "integers");
  CHECK_ERROR(dilated_select(randint(3, {2, 3}), 1, 0), "dilation");
}

TEST_CASE("dilated_knn matches plain loops under both rules, with ties, twins and far from the origin") {
  manual_seed(4);
  for (const auto& [count, width, k, dilation] :
       {std::array<int64_t, 4>{301, 3, 7, 3}, {70, 131, 9, 2}, {12, 1, 4, 3}, {33, 5, 1, 1}}) {
    // Small integers make every distance exact.
    const Tensor points = randint(6, {2, count, width}, kFloat32) + 100000;
    on_each_simd_target([&, count = count, k = k, dilation = dilation] {
      const Tensor every_dth = dilated_knn(points, k, dilation);
      const Tensor by_residue = dilated_knn(points, k, dilation, DilationRule::Residue);
      int64_t wrong_rows = 0;
      for (int64_t b = 0; b < 2; ++b) {
        const std::vector<double> cloud = values_of(points[b]);
        for (int64_t r = 0; r < count; ++r) {
          const Indices order = order_by_loop(cloud, count, r);
          Indices thinned;
          for (int64_t i = 0; i < k; ++i) thinned.push_back(order[i * dilation]);
          wrong_rows += row_of(every_dth, b, r) != thinned;
          wrong_rows += row_of(by_residue, b, r) != select_by_loop(order, r, k, dilation, -1);
        }
      }
      CHECK(wrong_rows == 0);
      CHECK_SAME(dilated_knn(points.to(kFloat64), k, dilation), every_dth);
    });
  }
  CHECK_ERROR(dilated_knn(randn({1, 5, 3}), 2, 3), "dilated_knn", "[1, 5, 3]");
  CHECK_ERROR(dilated_knn(randn({5, 3}), 2), "[B, N, C]");
}

TEST_CASE("dilated_knn puts a point that is not finite last, and never holds all the distances") {
  const Tensor line = tensor({0.0F, NAN, 3.0F, INFINITY, 1.0F}).view({1, 5, 1});
  CHECK_VALUES(dilated_knn(line, 5)[0],
               {{0, 4, 2, 3, 1}, {1, 0, 2, 3, 4}, {2, 4, 0, 3, 1}, {3, 0, 2, 4, 1}, {4, 0, 2, 3, 1}});

  const Tensor points = randn({1, 3000, 3});
  empty_cache();
  const auto held = [] { return memory_stats().live_bytes + memory_stats().cached_bytes; };
  const int64_t before = held();
  CHECK(dilated_knn(points, 4, 2).sizes() == IntArrayRef{1, 3000, 4});
  CHECK(held() - before < 3000 * 3000 * 4 / 20);
}

TEST_SUITE_END();

}  // namespace tenon::test
