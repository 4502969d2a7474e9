// The decompositions of a matrix. Their gradients are written with operators, and so have derivatives too.

#include "matrices.h"
#include "ops/support/layer_rules.h"
#include "ops/transforms/batching.h"
#include "tenon/linalg.h"

namespace tenon {
namespace {

constexpr auto kAbsent = [] { return TensorSpec{.absent = true}; };

TensorSpec spec_for(const Tensor& a, IntArrayRef sides) {
  return {.sizes = joined(batch_of(a), sides), .dtype = a.dtype()};
}
int64_t shorter_side(const Tensor& a) { return std::min(a.size(-2), a.size(-1)); }

void check_symmetric_call(const Tensor& a, int64_t triangle) {
  check_square("a", a);
  TENON_CHECK(triangle >= 0 && triangle <= static_cast<int64_t>(Triangle::Both),
              "the triangle must be 0, 1 or 2, got {}", triangle);
}

Backward cholesky_gradient(Recorder& recorder, const Tensor& /*a*/, int64_t /*triangle*/) {
  return [saved = recorder.save_output()](BackwardPass& pass) {
    const Tensor lower = pass[saved];
    const Tensor inner = matmul(lower.mT(), pass.grad().tril()).tril();
    const Tensor mirrored = (inner + inner.tril(-1).mT()) / 2;
    pass.set(0, divided_on_right(op::solve_triangular(lower.mT(), mirrored, true, false), lower, false));
  };
}

// With P A = L U, the part of L below or of U beside the leading square is a triangular solve with that
// square.
Backward lu_gradient(Recorder& recorder, const Tensor& /*a*/) {
  return [factors = recorder.save_output(0), pivots = recorder.save_output(1)](BackwardPass& pass) {
    const int64_t side = shorter_side(pass[factors]);
    const auto square_of = [&](const Tensor& t) { return t.narrow(-2, 0, side).narrow(-1, 0, side); };
    const Tensor all = pass[factors];
    const Tensor& grad = pass.grad(0);
    const Tensor square = square_of(all);
    const Tensor lower = square.tril(-1) + identity_like(square);
    Tensor lower_grad = square_of(grad);
    Tensor upper_grad = lower_grad;
    Tensor rest_grad;
    if (all.size(-1) > side) {
      rest_grad = op::solve_triangular(square.mT(), grad.slice(-1, side), true, true);
      lower_grad = lower_grad - matmul(rest_grad, all.slice(-1, side).mT());
    } else if (all.size(-2) > side) {
      rest_grad = divided_on_right(grad.slice(-2, side), square.mT(), false);
      upper_grad = upper_grad - matmul(all.slice(-2, side).mT(), rest_grad);
    }
    const Tensor inner = matmul(lower.mT(), lower_grad.tril(-1)).tril(-1) +
                         matmul(upper_grad.triu(), square.triu().mT()).triu();
    Tensor permuted =
        divided_on_right(op::solve_triangular(square.mT(), inner, true, true), square.mT(), false);
    if (rest_grad.defined()) permuted = cat({permuted, rest_grad}, all.size(-1) > side ? -1 : -2);
    const Tensor places = op::order_of_rows(pass[pivots], all.size(-2)).argsort(-1);
    pass.set(0, permuted.gather(-2, places.unsqueeze(-1).expand_as(permuted)));
  };
}

// For a matrix that is not wide, whose R is square.
Tensor tall_qr_gradient(const Tensor& q, const Tensor& r, const Tensor& q_grad, const Tensor& r_grad) {
  const Tensor inner = (matmul(r, r_grad.mT()) - matmul(q_grad.mT(), q)).tril();
  return divided_on_right(q_grad + matmul(q, inner + inner.tril(-1).mT()), r.mT(), false);
}

// The columns of a wide matrix beyond its leading square are Q times those of R.
Backward qr_gradient(Recorder& recorder, const Tensor& a, bool complete) {
  const bool is_unique = !complete || a.size(-2) <= a.size(-1);
  return
      [is_unique, saved_q = recorder.save_output(0), saved_r = recorder.save_output(1)](BackwardPass& pass) {
        TENON_CHECK(
            is_unique,
            "the complete Q of a tall matrix is not unique, so it has no gradient; use the mode 'reduced'");
        const Tensor q = pass[saved_q];
        const Tensor r = pass[saved_r];
        const Tensor r_grad = pass.grad(1).triu();
        const int64_t side = r.size(-2);
        if (r.size(-1) == side) return pass.set(0, tall_qr_gradient(q, r, pass.grad(0), r_grad));
        const Tensor rest_grad = r_grad.slice(-1, side);
        const Tensor q_grad = pass.grad(0) + matmul(matmul(q, r.slice(-1, side)), rest_grad.mT());
        pass.set(0, cat({tall_qr_gradient(q, r.narrow(-1, 0, side), q_grad, r_grad.narrow(-1, 0, side)),
                         matmul(q, rest_grad)},
                        -1));
      };
}

// Divides element (i, j) by values[j] - values[i]. The diagonal of `turns` is 0, and stays so. Equal values
// leave their vectors free to turn, which is harmless only if the loss does not depend on that.
Tensor over_gaps(const Tensor& turns, const Tensor& values) {
  const Tensor gaps = values.unsqueeze(-2) - values.unsqueeze(-1);
  return turns / gaps.masked_fill((gaps == 0) & (turns == 0), 1);
}

Tensor skew_part(const Tensor& a) { return (a - a.mT()) / 2; }

Backward eigh_gradient(Recorder& recorder, const Tensor& /*a*/, int64_t /*triangle*/, bool with_vectors) {
  TENON_CHECK(with_vectors, "the gradient is computed from the eigenvectors, so with_vectors must be true");
  return [values = recorder.save_output(0), saved = recorder.save_output(1)](BackwardPass& pass) {
    const Tensor vectors = pass[saved];
    Tensor left = vectors * pass.grad(0).unsqueeze(-2);
    if (pass.has_grad(1))
      left = left + matmul(vectors, over_gaps(skew_part(matmul(vectors.mT(), pass.grad(1))), pass[values]));
    pass.set(0, matmul(left, vectors.mT()));
  };
}

// Of full matrices, the vectors without a singular value are not unique, and their gradient is ignored.
Backward svd_gradient(Recorder& recorder, const Tensor& /*a*/, bool /*full_matrices*/, bool with_vectors) {
  TENON_CHECK(with_vectors,
              "the gradient is computed from the singular vectors, so with_vectors must be true");
  return [saved = std::array{recorder.save_output(0), recorder.save_output(1), recorder.save_output(2)}](
             BackwardPass& pass) {
    const Tensor values = pass[saved[1]];
    const int64_t count = values.size(-1);
    const Tensor u = pass[saved[0]].narrow(-1, 0, count);
    const Tensor v = pass[saved[2]].narrow(-2, 0, count).mT();
    Tensor sum = matmul(u * pass.grad(1).unsqueeze(-2), v.mT());
    // What the gradient of the vectors `own` adds, for the matrix that has them on its left.
    const auto of_side = [&](const Tensor& own, const Tensor& grad, const Tensor& other) {
      const Tensor inner = matmul(own.mT(), grad);
      Tensor left = matmul(own, over_gaps(inner - inner.mT(), values.square()) * values.unsqueeze(-2));
      if (own.size(-2) > count) left = left + (grad - matmul(own, inner)) / values.unsqueeze(-2);
      return matmul(left, other.mT());
    };
    if (pass.has_grad(0)) sum = sum + of_side(u, pass.grad(0).narrow(-1, 0, count), v);
    if (pass.has_grad(2)) sum = sum + of_side(v, pass.grad(2).narrow(-2, 0, count).mT(), u).mT();
    pass.set(0, sum);
  };
}

Tensor order_reference(const Tensor& pivots, int64_t rows) {
  Tensor order = arange(rows, pivots.device()).expand(with_size(pivots.sizes(), -1, rows));
  const Tensor partners = pivots.to(kInt64) - 1;
  for (int64_t row = 0; row < pivots.size(-1); ++row) {
    const Tensor partner = partners.narrow(-1, row, 1);
    const Tensor pair = cat({full_like(partner, row), partner}, -1);
    order = order.scatter(-1, pair, order.gather(-1, pair.flip(-1)));
  }
  return order;
}

int64_t triangle_named(std::string_view uplo) {
  TENON_CHECK(uplo == "L" || uplo == "U" || uplo == "l" || uplo == "u", "uplo must be 'L' or 'U', got '{}'",
              uplo);
  return static_cast<int64_t>(uplo == "L" || uplo == "l" ? Triangle::Lower : Triangle::Upper);
}

// Any derivative of the values needs the vectors.
bool may_be_differentiated(const Tensor& a) { return needs_gradient({&a}) || a.impl().storage->shadows; }

}  // namespace

void declare_decompositions() {
  op::cholesky.declare({
      .name = "tenon::linalg_cholesky",
      .arguments = {"a", "triangle"},
      .shape =
          [](const Tensor& a, int64_t triangle) {
            check_symmetric_call(a, triangle);
            return spec_for(a, {a.size(-1), a.size(-1)});
          },
      .gradient = cholesky_gradient,
  });
  op::lu_factor.declare({
      .name = "tenon::linalg_lu_factor",
      .arguments = {"a"},
      .shape =
          [](const Tensor& a) {
            check_matrices("a", a);
            return std::array{spec_for(a, {a.size(-2), a.size(-1)}),
                              TensorSpec{.sizes = joined(batch_of(a), shorter_side(a)), .dtype = kInt32}};
          },
      .gradient = lu_gradient,
  });
  op::order_of_rows.declare({
      .name = "tenon::linalg_order_of_rows",
      .arguments = {"pivots", "rows"},
      .shape =
          [](const Tensor& pivots, int64_t rows) {
            TENON_CHECK(pivots.dtype() == kInt32 && pivots.dim() > 0 && pivots.size(-1) <= rows,
                        "needs at most {} int32 pivots for each matrix, got {} of shape {}", rows,
                        pivots.dtype(), pivots.sizes());
            return TensorSpec{.sizes = with_size(pivots.sizes(), -1, rows), .dtype = kInt64};
          },
      .reference = order_reference,
      .gradient = kNotDifferentiable,
  });
  op::order_of_rows.add_batch_rule(kMatrixByMatrix<op::order_of_rows>);
  op::qr.declare({
      .name = "tenon::linalg_qr",
      .arguments = {"a", "complete"},
      .shape =
          [](const Tensor& a, bool complete) {
            check_matrices("a", a);
            const int64_t inner = complete ? a.size(-2) : shorter_side(a);
            return std::array{spec_for(a, {a.size(-2), inner}), spec_for(a, {inner, a.size(-1)})};
          },
      .gradient = qr_gradient,
  });
  op::eigh.declare({
      .name = "tenon::linalg_eigh",
      .arguments = {"a", "triangle", "with_vectors"},
      .shape =
          [](const Tensor& a, int64_t triangle, bool with_vectors) {
            check_symmetric_call(a, triangle);
            return std::array{spec_for(a, a.size(-1)),
                              with_vectors ? spec_for(a, {a.size(-1), a.size(-1)}) : kAbsent()};
          },
      .gradient = eigh_gradient,
  });
  op::svd.declare({
      .name = "tenon::linalg_svd",
      .arguments = {"a", "full_matrices", "with_vectors"},
      .shape =
          [](const Tensor& a, bool full, bool with_vectors) {
            check_matrices("a", a);
            const int64_t count = shorter_side(a);
            return std::array{
                with_vectors ? spec_for(a, {a.size(-2), full ? a.size(-2) : count}) : kAbsent(),
                spec_for(a, count),
                with_vectors ? spec_for(a, {full ? a.size(-1) : count, a.size(-1)}) : kAbsent()};
          },
      .gradient = svd_gradient,
  });
  op::cholesky.add_batch_rule(kMatrixByMatrix<op::cholesky>);
  op::lu_factor.add_batch_rule(kMatrixByMatrix<op::lu_factor>);
  op::qr.add_batch_rule(kMatrixByMatrix<op::qr>);
  op::eigh.add_batch_rule(kMatrixByMatrix<op::eigh>);
  op::svd.add_batch_rule(kMatrixByMatrix<op::svd>);
}

Tensor linalg_cholesky(const Tensor& a, bool upper) {
  return named("linalg_cholesky", [&] {
    const Tensor lower = op::cholesky(in_full_precision(a), triangle_named(upper ? "U" : "L"));
    return upper ? lower.mT() : lower;
  });
}

std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a, bool pivot) {
  return named("linalg_lu_factor", [&] {
    TENON_CHECK(pivot, "factoring without pivoting is not supported");
    const auto [factors, pivots] = op::lu_factor(in_full_precision(a));
    const Tensor is_singular = (diagonal_of(factors) == 0).any(-1);
    TENON_CHECK(holds_everywhere(~is_singular), "{} is singular",
                name_of_matrix(detail::all_examples(is_singular).sizes(),
                               detail::all_examples(is_singular).flatten().nonzero()[0].item<int64_t>()));
    return std::tuple(factors, pivots);
  });
}

std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a, std::string_view mode) {
  return named("linalg_qr", [&] {
    TENON_CHECK(mode == "reduced" || mode == "complete" || mode == "r",
                "the mode must be 'reduced', 'complete' or 'r', got '{}'", mode);
    const auto [q, r] = op::qr(in_full_precision(a), mode == "complete");
    return std::tuple(mode == "r" ? q.flatten().narrow(0, 0, 0).clone() : q, r);
  });
}

std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a, bool full_matrices) {
  return named("linalg_svd", [&] { return op::svd(in_full_precision(a), full_matrices, true); });
}

Tensor linalg_svdvals(const Tensor& a) {
  return named("linalg_svdvals",
               [&] { return std::get<1>(op::svd(in_full_precision(a), false, may_be_differentiated(a))); });
}

std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& a, std::string_view uplo) {
  return named("linalg_eigh", [&] { return op::eigh(in_full_precision(a), triangle_named(uplo), true); });
}

Tensor linalg_eigvalsh(const Tensor& a, std::string_view uplo) {
  return named("linalg_eigvalsh", [&] {
    return std::get<0>(op::eigh(in_full_precision(a), triangle_named(uplo), may_be_differentiated(a)));
  });
}

}  // namespace tenon
