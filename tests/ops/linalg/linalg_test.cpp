// What the recorded cases, with their small and well-conditioned matrices, do not reach.

#include <numbers>

#include "checks.h"

namespace tenon::test {
namespace {

std::vector<Tensor> all_results(const Tensor& a, const Tensor& definite) {
  const auto [q, r] = linalg_qr(a);
  const auto [u, singular, vh] = linalg_svd(a);
  const auto [values, vectors] = linalg_eigh(definite);
  return {linalg_solve(a, definite),
          linalg_inv(definite),
          linalg_cholesky(definite),
          q,
          r,
          u,
          singular,
          vh,
          values,
          vectors};
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("the factors of large and small matrices multiply back, with the same bits at any thread count") {
  manual_seed(0);
  for (const auto& [count, side] :
       {std::pair(2, 203), std::pair(2, 97), std::pair(3, 17), std::pair(37, 8), std::pair(300, 3)}) {
    const Tensor a = randn({count, side, side}, kFloat64);
    const Tensor identity = eye(side, kFloat64).expand_as(a);
    const Tensor definite = a.matmul(a.mT()) + identity;
    const std::vector<Tensor> all = all_results(a, definite);
    CHECK_CLOSE(a.matmul(all[0]), definite, 1e-9);
    CHECK_CLOSE(definite.matmul(all[1]), identity, 1e-11);
    CHECK_CLOSE(all[2].matmul(all[2].mT()), definite, 1e-12);
    CHECK_CLOSE(all[3].matmul(all[4]), a, 1e-12);
    CHECK_CLOSE((all[5] * all[6].unsqueeze(1)).matmul(all[7]), a, 1e-12);
    CHECK_CLOSE((all[9] * all[8].unsqueeze(1)).matmul(all[9].mT()), definite, 1e-12);
    CHECK_CLOSE(definite.logdet(), all[8].log().sum(1), 1e-12);
    for (const int threads : {1, 3}) {
      const ThreadCount limit(threads);
      const std::vector<Tensor> again = all_results(a, definite);
      for (size_t i = 0; i < all.size(); ++i) CHECK_SAME(again[i], all[i]);
    }
  }
}

TEST_CASE("large matrices of any shape and layout are factored and solved with") {
  manual_seed(0);
  for (const auto& [rows, columns] : {std::pair(230, 131), std::pair(131, 230)}) {
    const Tensor a = randn({rows, columns}, kFloat64);
    const auto [factors, pivots] = linalg_lu_factor(a);
    for (int64_t row = 0; row < 131; ++row) {
      const Tensor pair = stack({tensor(row), pivots[row].to(kInt64) - 1});
      a.index_copy_(0, pair, a.index_select(0, pair.flip(0)));
    }
    const Tensor lower = factors.slice(1, 0, 131).tril(-1) + eye(rows, 131, kFloat64);
    CHECK_CLOSE(lower.mm(factors.slice(0, 0, 131).triu()), a, 1e-12);
  }
  const Tensor a = randn({131, 131}) / 20 + eye(131);
  for (const int64_t count : {0, 1, 150}) {
    const Tensor b = randn({131, count});
    for (const Tensor& view : {a, a.t()}) {
      CHECK_CLOSE(view.triu().mm(linalg_solve_triangular(view, b, true)), b, 1e-5);
      CHECK_CLOSE((view.tril(-1) + eye(131)).mm(linalg_solve_triangular(view, b, false, true, true)), b,
                  1e-5);
    }
  }
}

TEST_CASE("a matrix that cannot be factored is named by its place in the batch") {
  for (const int64_t side : {3, 20, 110}) {
    const Tensor a = eye(side).repeat({2, side < 100 ? 40 : 6, 1, 1});
    a[1][2][-2][-2].zero_();
    CHECK_ERROR(linalg_inv(a), "linalg_inv", "[1, 2]", "singular");
    CHECK_ERROR(linalg_solve(a, ones({side})), "linalg_solve", "[1, 2]", "singular");
    CHECK_ERROR(linalg_solve_triangular(a, a, true), "[1, 2]", "singular");
    CHECK_ERROR(linalg_lu_factor(a), "[1, 2]", "singular");
    CHECK_ERROR(linalg_cholesky(a), "[1, 2]", "not positive definite");
    CHECK(linalg_det(a).sum().item<double>() == static_cast<double>(2 * a.size(1) - 1));
    CHECK(linalg_matrix_rank(a)[1][2].item<int64_t>() == side - 1);
    a[0][5][0][0].fill_(NAN);
    CHECK_ERROR(linalg_svd(a), "[0, 5]", "NaN");
    CHECK_ERROR(linalg_eigh(a), "[0, 5]", "NaN");
  }
  CHECK_ERROR(linalg_inv(ones({2, 3})), "linalg_inv", "square", "[2, 3]");
  CHECK_ERROR(linalg_inv(eye(2, kBFloat16)), "linalg_inv", "bfloat16");
}

TEST_CASE("gradients stay finite at a singular matrix and at equal singular values") {
  const Tensor singular = tensor({{1.0, 2.0}, {2.0, 4.0}}, kFloat64).requires_grad_();
  singular.det().backward();
  CHECK_VALUES(singular.grad(), {{4.0, -2.0}, {-2.0, 1.0}});
  const Tensor identity = eye(3, kFloat64).requires_grad_();
  (linalg_pinv(identity).sum() + linalg_eigvalsh(identity).sum() + linalg_matrix_norm(identity, "nuc"))
      .backward();
  CHECK_CLOSE(identity.grad(), eye(3, kFloat64) * 2 - 1, 1e-14);
}

TEST_CASE("the exponential of a large rotation stays a rotation, beside a small one in its batch") {
  const Tensor angles = tensor({1e-3, 50.0}, kFloat64).view({2, 1, 1});
  const Tensor turn = tensor({{0.0, -1.0}, {1.0, 0.0}}, kFloat64);
  CHECK_CLOSE((angles * turn).matrix_exp(), angles.cos() * eye(2, kFloat64) + angles.sin() * turn, 1e-13);
}

TEST_CASE("a constant variable has no variance and no correlation") {
  const Tensor x = stack({full({5}, 5.11), arange(5.0)});
  CHECK_VALUES(cov(x), {{0.0, 0.0}, {0.0, 2.5}});
  CHECK(corrcoef(x)[0].isnan().all().item<bool>());
}

TEST_CASE("erfc, lgamma and digamma are accurate in their tails and at their zeros") {
  const Tensor x =
      tensor({-7.3, -0.5, 1e-30, 1e-3, 0.999999, 1.4, 2.000001, 9.9, 10.6, 25.0, 1e12}, kFloat64);
  on_each_simd_target([&] {
    for (int64_t i = 0; i < x.numel(); ++i) {
      const auto value = x[i].item<double>();
      CAPTURE(value);
      CHECK(allclose(x.erfc()[i], tensor(std::erfc(value), kFloat64), 1e-13, 0));
      CHECK(allclose(x.lgamma()[i], tensor(std::lgamma(value), kFloat64), 1e-13, 0));
    }
    const Tensor apart = x.masked_select(x.abs() > 0.1);
    CHECK_CLOSE((apart + 1).digamma(), apart.digamma() + apart.reciprocal(), 1e-14);
    const Tensor halves = tensor({0.5, -0.5}, kFloat64).requires_grad_();
    halves.digamma().sum().backward();
    CHECK_CLOSE(halves.grad(), tensor({0.0, 4.0}, kFloat64) + std::numbers::pi * std::numbers::pi / 2, 1e-14);
    CHECK_CLOSE(ones({1}, kFloat64).digamma(), full({1}, -std::numbers::egamma, kFloat64), 1e-15);
  });
}

TEST_SUITE_END();

}  // namespace tenon::test
