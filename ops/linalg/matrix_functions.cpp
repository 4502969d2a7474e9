// What is composed from products and decompositions: pseudoinverses, least squares, powers and the
// exponential.

#include <cmath>
#include <limits>

#include "autograd/src/call/autocasting.h"
#include "matrices.h"
#include "ops/transforms/batching.h"
#include "tenon/linalg.h"

namespace tenon {
namespace {

constinit op::UnaryWith<double, double> pinv_op;
constinit op::Unary matrix_exp_op;

struct Tolerances {
  double absolute;
  double relative;
};

Tolerances tolerances_for(const Tensor& a, std::optional<double> atol, std::optional<double> rtol) {
  check_matrices("a", a);
  const double epsilon =
      a.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  const double usual = epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1)));
  return {atol.value_or(0), rtol.value_or(atol.value_or(0) > 0 ? 0 : usual)};
}

// Which of the descending singular values count.
Tensor are_significant(const Tensor& values, Tolerances tolerances) {
  return values > (values.slice(-1, 0, 1) * tolerances.relative).clamp_min(tolerances.absolute);
}

Tensor mirrored_if(bool hermitian, const Tensor& a) {
  if (!hermitian) return a;
  check_square("a", a);
  // As for the eigenvalues, the gradient treats both triangles as if they had been read.
  return a + (a.tril(-1).mT() - a.triu(1)).detach();
}

Tensor pinv_reference(const Tensor& a, double atol, double rtol) {
  const auto [u, values, vh] = op::svd(widen(a), false, true);
  const Tensor inverses = values.masked_fill(~are_significant(values, {atol, rtol}), INFINITY).reciprocal();
  return matmul(vh.mT() * inverses.unsqueeze(-2), u.mT()).to(a.dtype());
}

// Golub and Pereyra's formula, which holds while the rank stays the same. Unlike the gradient of the singular
// vectors, it is finite where values are equal.
Backward pinv_gradient(Recorder& recorder, const Tensor& given, double /*atol*/, double /*rtol*/) {
  return [saved = recorder.save(given), output = recorder.save_output()](BackwardPass& pass) {
    // The formula's squares have the shorter side, if the matrix is turned to be tall.
    const bool is_wide = pass[saved].size(-2) < pass[saved].size(-1);
    const auto turned = [&](const Tensor& t) { return is_wide ? t.mT() : t; };
    const Tensor a = turned(pass[saved]);
    const Tensor p = turned(pass[output]);
    const Tensor g = turned(pass.grad());
    const Tensor gp = matmul(g, p.mT());
    const Tensor beyond_range = matmul(g.mT() - matmul(p.mT(), matmul(a.mT(), g.mT())), matmul(p, p.mT()));
    const Tensor beyond_rows = matmul(matmul(p.mT(), gp.mT()), identity_like(gp) - matmul(p, a));
    pass.set(0, turned(beyond_range + beyond_rows - matmul(p.mT(), gp)));
  };
}

// Each matrix is halved until its norm is at most 1, where 17 terms of Taylor's series reach float64's
// precision. The result is then squared as many times.
Tensor matrix_exp_reference(const Tensor& given) {
  constexpr int kStride = 4;
  check_square("a", given);
  if (given.numel() == 0) return given.clone();
  const Tensor a = widen(given);
  const Tensor norms = a.detach().abs().sum(-2, true).amax(-1, true);
  const Tensor halvings = norms.nan_to_num(0, 0).clamp_min(1).log2().ceil();
  std::vector<Tensor> powers = {identity_like(a), a * (-halvings).exp2()};
  while (powers.size() <= kStride) powers.push_back(matmul(powers.back(), powers[1]));
  const auto term = [&](int degree) { return 1 / std::tgamma(degree + 1); };
  Tensor sum = powers[kStride] * term(kStride * kStride);
  for (int first = kStride * (kStride - 1); first >= 0; first -= kStride) {
    for (int i = 0; i < kStride; ++i) sum = sum.add(powers[i], term(first + i));
    if (first > 0) sum = matmul(sum, powers[kStride]);
  }
  const Tensor all = detail::all_examples(halvings);
  const int64_t most = has_values(all) ? all.max().item<int64_t>() : 0;
  for (int64_t done = 0; done < most; ++done) {
    // A finished matrix is multiplied by the identity, since its square might overflow and spoil the
    // gradient.
    sum = matmul(sum, where(halvings > done, sum, powers[0]));
  }
  return sum.to(given.dtype());
}

}  // namespace

void declare_matrix_functions() {
  pinv_op.declare({
      .name = "tenon::linalg_pinv",
      .arguments = {"a", "atol", "rtol"},
      .shape =
          [](const Tensor& a, double /*atol*/, double /*rtol*/) {
            check_matrices("a", a);
            return TensorSpec{.sizes = joined(batch_of(a), {a.size(-1), a.size(-2)}), .dtype = a.dtype()};
          },
      .reference = pinv_reference,
      .gradient = pinv_gradient,
  });
  pinv_op.add_batch_rule(kMatrixByMatrix<pinv_op>);
  declare_composed(matrix_exp_op, "tenon::linalg_matrix_exp", {"a"}, matrix_exp_reference,
                   AutocastClass::Float32);
}

Tensor linalg_pinv(const Tensor& a, std::optional<double> atol, std::optional<double> rtol, bool hermitian) {
  return named("linalg_pinv", [&] {
    const Tensor matrices = in_full_precision(a);
    const Tolerances tolerances = tolerances_for(matrices, atol, rtol);
    return pinv_op(mirrored_if(hermitian, matrices), tolerances.absolute, tolerances.relative);
  });
}

Tensor linalg_matrix_rank(const Tensor& a, std::optional<double> atol, std::optional<double> rtol,
                          bool hermitian) {
  return named("linalg_matrix_rank", [&] {
    const Tensor matrices = in_full_precision(a.detach());
    const Tolerances tolerances = tolerances_for(matrices, atol, rtol);
    return are_significant(linalg_svdvals(mirrored_if(hermitian, matrices)), tolerances).sum(-1);
  });
}

std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(const Tensor& a, const Tensor& b,
                                                        std::optional<double> rcond) {
  return named("linalg_lstsq", [&] {
    check_matrices("a", a);
    const bool by_vectors = holds_vectors(b, a);
    const Tensor matrices = in_full_precision(a);
    const Tensor sides = in_full_precision(by_vectors ? b.unsqueeze(-1) : b);
    TENON_CHECK(sides.dim() == a.dim() && sides.size(-2) == a.size(-2),
                "matrices of shape {} do not fit right-hand sides of shape {}", a.sizes(), b.sizes());
    const detail::NoAutocast in_given_dtype;
    const Tensor values = linalg_svdvals(matrices.detach());
    const Tensor ranks = are_significant(values, tolerances_for(matrices, {}, rcond)).sum(-1);
    const Tensor solution = matmul(linalg_pinv(matrices, {}, rcond), sides);
    const bool has_residuals = a.size(-2) > a.size(-1) && holds_everywhere(ranks == a.size(-1));
    return std::tuple(
        by_vectors ? solution.squeeze(-1) : solution,
        has_residuals ? (matmul(matrices, solution) - sides).square().sum(-2) : values.new_empty({0}), ranks,
        values);
  });
}

Tensor linalg_matrix_exp(const Tensor& a) { return matrix_exp_op(a); }

Tensor linalg_matrix_power(const Tensor& a, int64_t n) {
  return named("linalg_matrix_power", [&] {
    TENON_CHECK(a.dim() >= 2 && a.size(-2) == a.size(-1),
                "needs a square matrix or a batch of them, got shape {}", a.sizes());
    if (n == 0) return a.clone(MemoryFormat::Contiguous).copy_(identity_like(a));
    Tensor square = n < 0 ? linalg_inv(a) : a;
    Tensor product;
    for (uint64_t left = n < 0 ? -static_cast<uint64_t>(n) : n; left > 0; left /= 2) {
      if (left % 2 == 1) product = product.defined() ? matmul(product, square) : square;
      if (left > 1) square = matmul(square, square);
    }
    return product.is_same(a) ? a.clone() : product;
  });
}

Tensor Tensor::matrix_exp() const { return linalg_matrix_exp(*this); }
Tensor Tensor::matrix_power(int64_t n) const { return linalg_matrix_power(*this, n); }

}  // namespace tenon
