// What the cases from PyTorch cannot show: long inputs, statistics, memory, and shapes changed in place.

#include <cmath>

#include "checks.h"

namespace tenon::test {

TEST_SUITE_BEGIN("ops");

TEST_CASE("long scans, products and variances stay accurate, and the same at any thread count") {
  manual_seed(1);
  const Tensor x = rand({3, 100000}) + 1000;
  const auto results = [&](const Tensor& t) {
    return cat(
        {t.cumsum(1).flatten(), t.cumsum(0).flatten(), t.var(1), t.std().view({1}), (t / 1000.5).prod(0)});
  };
  const Tensor wide = x.to(kFloat64);
  CHECK_CLOSE(x.cumsum(1).select(1, -1), wide.sum(1), 1e-7);
  CHECK_CLOSE(x.t().cumsum(0)[-1], wide.sum(1), 1e-7);
  CHECK_CLOSE(x.var(1), (wide - wide.mean(1, true)).square().sum(1) / 99999, 1e-8);
  CHECK_CLOSE(tensor({-3e30, 3e30}).std(false), tensor(3e30), 1e-7);
  CHECK_SAME(full({40000}, 0.1).var(), tensor(0.0));
  const Tensor expected = results(x);
  const ThreadCount five(5);
  CHECK_SAME(results(x), expected);
}

TEST_CASE("erfinv inverts erf from the smallest numbers to the ends") {
  const Tensor y = cat({linspace(-2, 2, 401, kFloat64), tensor({1e-300, -1e-20}, kFloat64)});
  CHECK(allclose(y.erf().erfinv(), y, 1e-13, 0));
  CHECK(allclose(y.erf().to(kFloat32).erfinv(), y.to(kFloat32), 1e-5, 0));
  CHECK_SAME(tensor({-1.0F, 1.0F, 1.5F}).erfinv(), tensor({-INFINITY, INFINITY, NAN}));
}

TEST_CASE("a scatter in place touches only its own elements, and a bad index changes nothing") {
  using indexing::Slice;
  const Tensor cache = zeros({4, 1000, 64});
  const Tensor rows = tensor({7, 900});
  const Tensor values = ones({4, 2, 64});
  empty_cache();
  cache.index_put_({Slice(), rows}, values);
  cache.index_add_(1, rows, values);
  CHECK(cache.index({Slice(), rows}).eq(2).all().item<bool>());
  CHECK(memory_stats().cached_bytes < cache.nbytes() / 10);
  CHECK_ERROR(cache.index_add_(1, tensor({0, 1000}), values), "index 1000 is out of range");
  CHECK_VALUES(cache.sum(), 1024);

  const Tensor x = tensor({1, 2, 0});
  CHECK_VALUES(x.scatter_(0, x, x * 10), {0, 10, 20});
  CHECK_VALUES(x.scatter_add_(0, tensor({1, 2, 0}), x), {20, 10, 30});
}

TEST_CASE("a shape changes in place for every handle, and history and views follow") {
  const Tensor leaf = variable({2, 3});
  const Tensor y = leaf * 2;
  const Tensor first_row = y[0];
  y.retain_grad();
  y.t_().unsqueeze_(0);
  CHECK(y.sizes() == IntArrayRef{1, 3, 2});
  first_row.mul_(5);
  (y * tensor({1, 3})).sum().backward();
  CHECK_VALUES(leaf.grad(), {{10, 10, 10}, {6, 6, 6}});
  CHECK(y.grad().sizes() == y.sizes());

  CHECK_ERROR(leaf.t_(), "t_", "leaf that requires grad");
  CHECK(zeros({1, 2, 1}).squeeze_().sizes() == IntArrayRef{2});
  CHECK_VALUES(tensor({1.0F}).view(kUInt8), {0, 0, 128, 63});
  CHECK_ERROR(zeros({3}).view(kFloat64), "does not divide");
}

TEST_CASE("bernoulli, multinomial and normal draw with the right frequencies") {
  manual_seed(5);
  constexpr int64_t kDraws = 40000;
  const Tensor p = tensor({0.0, 0.1, 0.3, 0.6});
  // Five standard errors are at most 0.0125.
  CHECK_CLOSE(bernoulli(p.expand({kDraws, 4})).mean(0), p, 0.0125);
  CHECK_CLOSE(empty({kDraws}, kBool).bernoulli_(0.25).mean(kFloat32), tensor(0.25), 0.0125);
  const auto shares = [](const Tensor& draws) { return draws.flatten().bincount({}, 4) / kDraws; };
  CHECK_CLOSE(shares(multinomial(p * 7, kDraws, true)), p, 0.0125);

  const Tensor pairs = multinomial(p.expand({kDraws, 4}), 2);
  CHECK_CLOSE(shares(pairs.select(1, 0)), p, 0.0125);
  CHECK_CLOSE(shares(pairs.select(1, 1)), p * ((p / (1 - p)).sum() - p / (1 - p)), 0.0125);
  CHECK((pairs.select(1, 0) != pairs.select(1, 1)).all().item<bool>());
  CHECK(pairs.min().item<int64_t>() == 1);
  CHECK_ERROR(multinomial(tensor({0.5F, NAN}), 1), "multinomial", "finite");
  CHECK_ERROR(bernoulli(tensor({1.5})), "bernoulli", "from 0 to 1");

  const Tensor draws = normal(tensor({-0.5, 0.5}).expand({kDraws, 2}), tensor({0.25, 0.5}));
  CHECK_CLOSE(draws.mean(0), tensor({-0.5, 0.5}), 0.0125);
  CHECK_CLOSE(draws.std(0), tensor({0.25, 0.5}), 0.0125);
}

TEST_CASE("a reduction widens a narrow dtype run by run, not whole") {
  for (const Dtype dtype : {kBool, kInt8, kInt32, kFloat16, kBFloat16}) {
    CAPTURE(dtype);
    const Tensor x = randint(dtype == kBool ? 2 : 100, {130, 2500}, dtype);
    const Tensor wide = x.to(x.is_floating_point() ? kFloat32 : kInt64);
    reset_peak_memory_stats();
    const Tensor total = x.sum();
    const Tensor largest = x.amax(0);
    const auto [least, where] = x.min(1);
    CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < x.nbytes() / 2);
    CHECK_SAME(total, wide.sum().to(total));
    CHECK_SAME(largest, wide.amax(0));
    CHECK_SAME(where, wide.argmin(1));
    CHECK_SAME(x.t().sum(0), wide.sum(1).to(total));
  }
  const Tensor late = zeros({5000}, kFloat16);
  late.slice(0, 1500) = 1;
  CHECK(late.argmax().item<int64_t>() == 1500);
  late.slice(0, 3000) = NAN;
  CHECK(late.argmax().item<int64_t>() == 3000);
  CHECK(late.argmin().item<int64_t>() == 3000);
}

TEST_SUITE_END();

}  // namespace tenon::test
