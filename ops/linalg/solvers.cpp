// Linear systems, inverses and determinants.

#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "matrices.h"
#include "tenon/linalg.h"

namespace tenon {
namespace {

constinit op::Unary inverse_op;
constinit Op<op::TensorPair(const Tensor&)> slogdet_op;

TensorSpec system_shape(const Tensor& a, const Tensor& b) {
  check_square("a", a);
  check_matrices("b", b);
  check_same_dtype("a", a, "b", b);
  TENON_CHECK(batch_of(a) == batch_of(b) && a.size(-1) == b.size(-2),
              "matrices of shape {} do not fit right-hand sides of shape {}", a.sizes(), b.sizes());
  return {.sizes = b.sizes(), .dtype = b.dtype()};
}

Backward solve_gradient(Recorder& recorder, const Tensor& a, const Tensor& /*b*/) {
  return [a = recorder.save(a), x = recorder.save_output()](BackwardPass& pass) {
    const Tensor b_grad = op::solve(pass[a].mT(), pass.grad());
    if (pass.needs(0)) pass.set(0, matmul(-b_grad, pass[x].mT()));
    pass.set(1, b_grad);
  };
}

Backward triangular_gradient(Recorder& recorder, const Tensor& a, const Tensor& /*b*/, bool upper,
                             bool unit) {
  return [=, a = recorder.save(a), x = recorder.save_output()](BackwardPass& pass) {
    const Tensor b_grad = op::solve_triangular(pass[a].mT(), pass.grad(), !upper, unit);
    pass.set(1, b_grad);
    if (!pass.needs(0)) return;
    const Tensor whole = matmul(-b_grad, pass[x].mT());
    pass.set(0, upper ? whole.triu(unit ? 1 : 0) : whole.tril(unit ? -1 : 0));
  };
}

// Broadcasts the batches of `a` and `b` for `solve`. One matrix is factored only once, with all of `b` as
// columns.
template <class Solve>
Tensor solve_each(const Tensor& a, const Tensor& b, const Solve& solve) {
  check_square("a", a);
  check_matrices("b", b);
  if (a.dim() == 2 && b.dim() > 2) {
    const Tensor columns = b.movedim(-2, 0);
    return solve(a, columns.flatten(1)).view(columns.sizes()).movedim(0, -2).contiguous();
  }
  const DimVector batch = broadcast_shapes(batch_of(a), batch_of(b));
  const auto spread = [&](const Tensor& t) { return t.expand(joined(batch, {t.size(-2), t.size(-1)})); };
  return solve(spread(a), spread(b));
}

// The diagonal of U, and the sign that the exchanges of rows give the determinant.
op::TensorPair pivots_and_sign(const Tensor& a) {
  const auto [factors, pivots] = op::lu_factor(widen(a));
  const Tensor exchanges = (pivots != arange(1, a.size(-1) + 1, pivots.options())).sum(-1);
  return {diagonal_of(factors), (1 - exchanges % 2 * 2).to(factors.dtype())};
}

// The gradient of the determinant. Without an inverse, it comes from the singular vectors: along each pair of
// them, it is the product of all the other singular values.
Tensor cofactors_of(const Tensor& a, const Tensor& determinant) {
  if (holds_everywhere(determinant != 0)) return inverse_op(a).mT() * determinant.unsqueeze(-1).unsqueeze(-1);
  const auto [u, values, vh] = op::svd(a, false, true);
  const Tensor others = values.unsqueeze(-2).expand_as(a).masked_fill(identity_like(a) != 0, 1).prod(-1);
  return matmul(u * (others * (op::det(u) * op::det(vh)).unsqueeze(-1)).unsqueeze(-2), vh);
}

TensorSpec one_for_each(const Tensor& a) {
  check_square("a", a);
  return {.sizes = batch_of(a), .dtype = a.dtype()};
}

void declare_determinants() {
  op::det.declare({
      .name = "tenon::linalg_det",
      .arguments = {"a"},
      .shape = one_for_each,
      .reference =
          [](const Tensor& a) {
            const auto [pivots, sign] = pivots_and_sign(a);
            return (pivots.to(kFloat64).prod(-1) * sign).to(a.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& a) {
            return [a = recorder.save(a), determinant = recorder.save_output()](BackwardPass& pass) {
              pass.set(0, cofactors_of(pass[a], pass[determinant]) * pass.grad().unsqueeze(-1).unsqueeze(-1));
            };
          },
  });
  slogdet_op.declare({
      .name = "tenon::linalg_slogdet",
      .arguments = {"a"},
      .shape = [](const Tensor& a) { return std::array{one_for_each(a), one_for_each(a)}; },
      .reference =
          [](const Tensor& a) {
            const auto [pivots, sign] = pivots_and_sign(a);
            return op::TensorPair((pivots.detach().sign().prod(-1) * sign).to(a.dtype()),
                                  pivots.abs().log().sum(-1).to(a.dtype()));
          },
      .gradient =
          [](Recorder& recorder, const Tensor& a) {
            return [a = recorder.save(a)](BackwardPass& pass) {
              if (!pass.has_grad(1)) return pass.set(0, zeros_like(pass[a]));
              pass.set(0, inverse_op(pass[a]).mT() * pass.grad(1).unsqueeze(-1).unsqueeze(-1));
            };
          },
  });
  op::det.add_batch_rule(kMatrixByMatrix<op::det>);
  slogdet_op.add_batch_rule(kMatrixByMatrix<slogdet_op>);
}

}  // namespace

void declare_solvers() {
  op::solve.declare({.name = "tenon::linalg_solve",
                     .arguments = {"a", "b"},
                     .shape = system_shape,
                     .gradient = solve_gradient});
  op::solve.add_batch_rule([](const Batch& batch, const Tensor& a, const Tensor& b) {
    return op::solve(batch.stacked(a), batch.stacked(b));
  });
  op::solve_triangular.declare({
      .name = "tenon::linalg_solve_triangular",
      .arguments = {"a", "b", "upper", "unitriangular"},
      .shape = [](const Tensor& a, const Tensor& b, bool /*upper*/,
                  bool /*unit*/) { return system_shape(a, b); },
      .gradient = triangular_gradient,
  });
  op::solve_triangular.add_batch_rule(
      [](const Batch& batch, const Tensor& a, const Tensor& b, bool upper, bool unit) {
        return op::solve_triangular(batch.stacked(a), batch.stacked(b), upper, unit);
      });
  inverse_op.declare({
      .name = "tenon::linalg_inv",
      .arguments = {"a"},
      .shape = [](const Tensor& a) { return system_shape(a, a); },
      .reference = [](const Tensor& a) { return op::solve(a, identity_like(a)); },
      .gradient =
          [](Recorder& recorder, const Tensor& /*a*/) {
            return [inverse = recorder.save_output()](BackwardPass& pass) {
              pass.set(0, matmul(pass[inverse].mT(), matmul(-pass.grad(), pass[inverse].mT())));
            };
          },
  });
  inverse_op.add_batch_rule(kMatrixByMatrix<inverse_op>);
  declare_determinants();
}

Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left) {
  return named("linalg_solve", [&] {
    check_square("a", a);
    const Tensor matrices = in_full_precision(a);
    const Tensor sides = in_full_precision(b);
    if (!holds_vectors(b, a)) {
      check_matrices("b", b);
      return left ? solve_each(matrices, sides, op::solve)
                  : solve_each(matrices.mT(), sides.mT(), op::solve).mT();
    }
    TENON_CHECK(left, "solving x a = b needs matrices b, but shape {} is that of vectors for shape {}",
                b.sizes(), a.sizes());
    return solve_each(matrices, sides.unsqueeze(-1), op::solve).squeeze(-1);
  });
}

Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left, bool unitriangular) {
  return named("linalg_solve_triangular", [&] {
    check_square("a", a);
    check_matrices("b", b);
    if (!left) return linalg_solve_triangular(a.mT(), b.mT(), !upper, true, unitriangular).mT();
    return solve_each(in_full_precision(a), in_full_precision(b),
                      [&](const Tensor& matrices, const Tensor& sides) {
                        return op::solve_triangular(matrices, sides, upper, unitriangular);
                      });
  });
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  return named("cholesky_solve", [&] {
    check_square("factor", factor);
    const Tensor lower = upper ? factor.mT() : factor;
    return linalg_solve_triangular(lower.mT(), linalg_solve_triangular(lower, b, false), true);
  });
}

Tensor linalg_lu_solve(const Tensor& factors, const Tensor& pivots, const Tensor& b, bool left,
                       bool adjoint) {
  return named("linalg_lu_solve", [&] {
    check_square("factors", factors);
    check_matrices("b", b);
    if (!left) return linalg_lu_solve(factors, pivots, b.mT(), true, !adjoint).mT();
    const int64_t side = factors.size(-1);
    check_sizes("pivots", pivots, joined(batch_of(factors), side));
    TENON_CHECK(b.size(-2) == side, "factors of shape {} do not fit right-hand sides of shape {}",
                factors.sizes(), b.sizes());
    const DimVector sizes = joined(broadcast_shapes(batch_of(factors), batch_of(b)), {side, b.size(-1)});
    const Tensor order = op::order_of_rows(pivots, side).unsqueeze(-1).expand(sizes);
    if (!adjoint) {
      const Tensor halfway =
          linalg_solve_triangular(factors, b.expand(sizes).gather(-2, order), false, true, true);
      return linalg_solve_triangular(factors, halfway, true);
    }
    const Tensor halfway = linalg_solve_triangular(factors.mT(), b, false);
    const Tensor permuted = linalg_solve_triangular(factors.mT(), halfway, true, true, true);
    return zeros_like(permuted).scatter(-2, order, permuted);
  });
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  return named("cholesky_inverse", [&] {
    check_square("factor", factor);
    return cholesky_solve(identity_like(factor), factor, upper);
  });
}

Tensor linalg_inv(const Tensor& a) {
  return named("linalg_inv", [&] { return inverse_op(in_full_precision(a)); });
}
Tensor linalg_det(const Tensor& a) {
  return named("linalg_det", [&] { return op::det(in_full_precision(a)); });
}

std::tuple<Tensor, Tensor> linalg_slogdet(const Tensor& a) {
  return named("linalg_slogdet", [&] { return slogdet_op(in_full_precision(a)); });
}

Tensor logdet(const Tensor& self) {
  const auto [sign, magnitude] = linalg_slogdet(self);
  return where(sign < 0, NAN, magnitude);
}

Tensor Tensor::inverse() const { return linalg_inv(*this); }
Tensor Tensor::det() const { return linalg_det(*this); }
Tensor Tensor::logdet() const { return tenon::logdet(*this); }
std::tuple<Tensor, Tensor> Tensor::slogdet() const { return linalg_slogdet(*this); }
Tensor Tensor::cholesky_solve(const Tensor& factor, bool upper) const {
  return tenon::cholesky_solve(*this, factor, upper);
}

}  // namespace tenon
