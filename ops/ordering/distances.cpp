// Distances between the rows of two tensors. Neither pass holds more than a tile of their differences.

#include <cmath>

#include "ops.h"
#include "ops/support/rules.h"
#include "ops/support/transform_rules.h"
#include "row_tiles.h"

namespace tenon {
namespace {

constinit op::BinaryWith<double, int64_t> cdist_op;

// The values of cdist's compute_mode.
enum Mode : uint8_t { Automatic, ByProduct, ByDifferences };

// The rows are [B,P,M] and [B,R,M].
TensorSpec distances_shape(const Tensor& x1, const Tensor& x2, double p) {
  check_floating("x1", x1);
  check_same_dtype("x1", x1, "x2", x2);
  TENON_CHECK(x1.dim() == 3 && x2.dim() == 3 && x1.size(0) == x2.size(0) && x1.size(2) == x2.size(2),
              "x1 and x2 must be [B,P,M] and [B,R,M], with the same B and M, got shapes {} and {}",
              x1.sizes(), x2.sizes());
  TENON_CHECK(p >= 0, "p must not be negative, got {}", p);
  return {.sizes = {x1.size(0), x1.size(1), x2.size(1)}, .dtype = x1.dtype()};
}

Tensor distances_reference(const Tensor& x1, const Tensor& x2, double p) {
  const Tensor columns = widen(x2).unsqueeze(1);
  return by_tiles(widen(x1), x2.numel(),
                  [&](int64_t /*first*/, const Tensor& rows) {
                    const Tensor differences = rows.unsqueeze(2) - columns;
                    // Rows without elements are 0 apart in any norm.
                    return x1.size(2) == 0 ? differences.sum(-1) : differences.norm(p, -1);
                  })
      .to(x1.dtype());
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& distances,
                          double p) {
  const TensorSpec forward = distances_shape(x1, x2, p);
  for (const auto& [name, tensor] : {std::pair("grad", grad), std::pair("distances", distances)}) {
    check_same_dtype(name, tensor, "x1", x1);
    check_sizes(name, tensor, forward.sizes);
  }
  return {.sizes = x1.sizes(), .dtype = x1.dtype()};
}

// The derivative of each distance by each of its differences, which is taken as 0 where the difference is.
Tensor slopes_of(const Tensor& differences, const Tensor& distances, double p) {
  if (p == 0) return differences.sign() * 0;
  if (p == 1) return differences.sign();
  // As in PyTorch's cdist, and unlike in its norm, each tie gets the whole gradient.
  if (std::isinf(p)) return differences.sign() * (differences.abs() == differences.abs().amax(-1, true));
  const Tensor shares = differences / distances.masked_fill(distances == 0, 1);
  return p == 2 ? shares : shares.abs().masked_fill(shares == 0, 1).pow(p - 1) * shares.sign();
}

// The gradient of `x1`.
Tensor backward_reference(const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& distances,
                          double p) {
  if (x1.numel() == 0) return zeros_like(x1);
  const Tensor columns = widen(x2).unsqueeze(1);
  return by_tiles(
             widen(x1), x2.numel(),
             [&](int64_t first, const Tensor& rows) {
               const auto tile_of = [&](const Tensor& t) {
                 return widen(t.narrow(1, first, rows.size(1))).unsqueeze(-1);
               };
               return (slopes_of(rows.unsqueeze(2) - columns, tile_of(distances), p) * tile_of(grad)).sum(2);
             })
      .to(x1.dtype());
}

Tensor by_product(const Tensor& a, const Tensor& b) {
  const Tensor squared = a.square().sum(-1, true) - 2 * matmul(a, b.mT()) + b.square().sum(-1).unsqueeze(-2);
  // Rounding may go below 0, where the root has no gradient.
  const Tensor coincide = squared <= 0;
  return squared.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0);
}

Tensor by_differences(const Tensor& a, const Tensor& b, double p) {
  const DimVector batch = broadcast_shapes(batch_of(a), batch_of(b));
  const int64_t count = detail::checked_numel(batch);
  const int64_t width = a.size(-1);
  const DimVector sizes = joined(batch, {a.size(-2), b.size(-2)});
  // Rows that the whole batch shares are not repeated: their gradient would then be as large as all
  // differences.
  const auto is_shared = [](const Tensor& rows) { return detail::checked_numel(batch_of(rows)) == 1; };
  if (is_shared(b))
    return op::distances(a.reshape({1, count * a.size(-2), width}), b.reshape({1, b.size(-2), width}), p)
        .view(sizes);
  if (is_shared(a)) return by_differences(b, a, p).mT().contiguous();
  const auto batched = [&](const Tensor& rows) {
    return rows.expand(joined(batch, {-1, -1})).reshape({count, rows.size(-2), width});
  };
  return op::distances(batched(a), batched(b), p).view(sizes);
}

Tensor cdist_reference(const Tensor& x1, const Tensor& x2, double p, int64_t mode) {
  check_floating("x1", x1);
  check_same_dtype("x1", x1, "x2", x2);
  TENON_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
              "x1 and x2 must have at least 2 dimensions and the same last size, got shapes {} and {}",
              x1.sizes(), x2.sizes());
  TENON_CHECK(mode >= Automatic && mode <= ByDifferences, "compute_mode must be 0, 1 or 2, got {}", mode);
  const Tensor a = widen(x1);
  const Tensor b = widen(x2);
  if (p == 2 && mode == ByProduct) return by_product(a, b).to(x1.dtype());
  // The product cancels where rows are close beside their length. In float64 it leaves float32's digits.
  if (p == 2 && mode == Automatic && std::max(a.size(-2), b.size(-2)) > 25 &&
      !op::distances.entry().has_kernel(a.device().type(), a.dtype())) {
    return by_product(a.to(kFloat64), b.to(kFloat64)).to(x1.dtype());
  }
  return by_differences(a, b, p).to(x1.dtype());
}

}  // namespace

void declare_distances() {
  declare_composed(cdist_op, "tenon::cdist", {"x1", "x2", "p", "compute_mode"}, cdist_reference,
                   AutocastClass::Float32);
  op::distances.declare({
      .name = "tenon::distances",
      .arguments = {"x1", "x2", "p"},
      .shape = distances_shape,
      .reference = distances_reference,
      .gradient =
          [](Recorder& recorder, const Tensor& x1, const Tensor& x2, double p) {
            return [x1 = recorder.save(x1), x2 = recorder.save(x2), y = recorder.save_output(),
                    p](BackwardPass& pass) {
              if (pass.needs(0))
                pass.set(0, op::distances_backward(pass.grad(), pass[x1], pass[x2], pass[y], p));
              if (pass.needs(1))
                pass.set(1, op::distances_backward(pass.grad().mT(), pass[x2], pass[x1], pass[y].mT(), p));
            };
          },
  });
  declare_through_reference(op::distances_backward, "tenon::distances_backward",
                            {"grad", "x1", "x2", "distances", "p"}, backward_shape, backward_reference);
  op::distances.add_batch_rule([](const Batch& batch, const Tensor& x1, const Tensor& x2, double p) {
    return op::distances(batch.folded(x1), batch.folded(x2), p);
  });
  op::distances_backward.add_batch_rule([](const Batch& batch, const Tensor& grad, const Tensor& x1,
                                           const Tensor& x2, const Tensor& distances, double p) {
    return op::distances_backward(batch.folded(grad), batch.folded(x1), batch.folded(x2),
                                  batch.folded(distances), p);
  });
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> compute_mode) {
  return cdist_op(x1, x2, p, compute_mode.value_or(Automatic));
}

}  // namespace tenon
