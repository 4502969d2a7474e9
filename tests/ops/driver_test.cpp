// The shared drivers behind reductions, sorting, indexing and broadcasting, on inputs large enough for each
// of their ways of working.

#include <algorithm>
#include <numeric>

#include "checks.h"

namespace tenon::test {
namespace {

Tensor whole_numbers(IntArrayRef sizes, Dtype dtype) { return randint(-4, 5, sizes, kInt64).to(dtype); }

// Folds the middle of [outer, length, inner] one value at a time.
template <class Combine>
Tensor folded_by_loops(const Tensor& x, const Combine& combine) {
  const std::vector<double> values = values_of(x);
  std::vector<double> results(x.size(0) * x.size(2));
  for (int64_t i = 0; i < x.numel(); ++i) {
    double& result = results[i / (x.size(1) * x.size(2)) * x.size(2) + i % x.size(2)];
    result = i / x.size(2) % x.size(1) == 0 ? values[i] : combine(result, values[i]);
  }
  return tensor(results, kFloat64).view({x.size(0), x.size(2)});
}

Tensor order_by_loops(const Tensor& vector) {
  const std::vector<double> values = values_of(vector);
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(values[i], i); });
  return tensor(order);
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("sums and extremes are right for short, long and narrow axes in every dtype") {
  const std::vector<int64_t> shapes[] = {{700, 3, 1},  {40, 37, 1}, {2, 9000, 1},
                                         {2, 2100, 3}, {3, 70, 37}, {1, 5, 1100}};
  for (const auto& sizes : shapes) {
    for (const Dtype dtype : {kBFloat16, kFloat16, kFloat32, kFloat64, kInt64, kInt8}) {
      INFO(IntArrayRef(sizes), " in ", dtype);
      const Tensor x = whole_numbers(sizes, dtype);
      const Tensor sums = folded_by_loops(x, std::plus());
      const Tensor largest = folded_by_loops(x, [](double a, double b) { return std::max(a, b); });
      on_each_simd_target([&] {
        CHECK_SAME(x.sum(1), is_floating_point(dtype) ? sums.to(dtype) : sums);
        CHECK_SAME(x.amax(1), largest);
        CHECK_SAME((-x).amin(1), -largest);
      });
    }
  }
}

TEST_CASE("sorting is stable when keys share their leading bits, and top-k agrees with it") {
  for (const int64_t length : {47, 900, 9000}) {
    const Tensor clustered =
        randint(0, 3, {length}, kFloat64) * 1e6 + randint(0, 50, {length}, kFloat64) * 1e-7;
    for (const Tensor& x :
         {randn({length}), randn({length}, kFloat64), clustered, whole_numbers({length}, kInt64),
          randint(-9, 9, {length}, kInt64) * (INT64_MAX / 16)}) {
      CHECK_SAME(x.argsort(0), order_by_loops(x));
      for (const int64_t k : {3, 20}) CHECK_SAME(std::get<1>(x.topk(k)), order_by_loops(-x).narrow(0, 0, k));
    }
  }
}

TEST_CASE("rows that an index names are read and updated as single elements are, at any thread count") {
  const Tensor index = randint(0, 50, {3000, 1}, kInt64).expand({3000, 21});
  const Tensor each = index.contiguous();
  for (const Dtype dtype : {kBFloat16, kFloat32, kFloat64, kInt64}) {
    const Tensor table = (randn({50, 21}) * 9).to(dtype);
    const Tensor rows = (randn({3000, 21}) * 9).to(dtype);
    for (const int threads : {1, 3}) {
      const ThreadCount count(threads);
      on_each_simd_target([&] {
        CHECK_SAME(table.gather(0, index), table.gather(0, each));
        CHECK_SAME(table.scatter(0, index, rows), table.scatter(0, each, rows));
        for (const char* reduce : {"sum", "amax", "amin"})
          CHECK_SAME(table.scatter_reduce(0, index, rows, reduce),
                     table.scatter_reduce(0, each, rows, reduce));
      });
    }
  }
}

TEST_CASE("nonzero and searchsorted match their references across tasks") {
  const Tensor mask = rand({7, 5, 611}) < 0.3;
  CHECK_SAME(mask.nonzero(), by_references([&] { return mask.nonzero(); }));
  const Tensor sorted = std::get<0>(whole_numbers({3, 37}, kFloat32).sort());
  const Tensor values = whole_numbers({3, 1500}, kFloat32);
  for (const bool right : {false, true}) {
    CHECK_SAME(searchsorted(sorted, values, false, right),
               by_references([&] { return searchsorted(sorted, values, false, right); }));
  }
}

TEST_CASE("broadcast, transposed and mixed operands give what their dense copies do") {
  for (const Dtype dtype : {kBFloat16, kFloat32, kFloat64, kInt64}) {
    for (const auto& [rows, columns] : {std::pair(700, 3), std::pair(130, 70), std::pair(19, 1100)}) {
      const auto drawn = [dtype](IntArrayRef sizes) { return whole_numbers(sizes, dtype); };
      const Tensor x = drawn({2, rows, columns});
      for (const Tensor& other :
           {drawn({rows, 1}), drawn({columns}), drawn({2, 1, columns}), drawn({2, columns, rows}).mT(),
            with_gaps(x), whole_numbers({rows, columns}, kInt8)}) {
        const Tensor dense = tensor(values_of(other.expand_as(x)), kFloat64).view(x.sizes()).to(dtype);
        on_each_simd_target([&] {
          CHECK_SAME(x - other, x - dense);
          CHECK_SAME(with_gaps(x).mul_(other), x * dense);
        });
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace tenon::test
