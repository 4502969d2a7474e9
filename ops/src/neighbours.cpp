#include <cmath>

#include "rules.h"

namespace tenon {
namespace {

constinit op::BinaryWith<double, bool> cdist_op;

// How many differences a composed tile may hold at once.
constexpr int64_t kTileElements = int64_t{1} << 22;

// `of_tile(first, rows)` for pieces of the second-last dimension of `points`, joined again.
Tensor by_tiles(const Tensor& points, int64_t elements_per_row,
                const std::function<Tensor(int64_t, const Tensor&)>& of_tile) {
  const int64_t height = std::max<int64_t>(kTileElements / std::max<int64_t>(elements_per_row, 1), 1);
  std::vector<Tensor> results;
  for (const Tensor& rows : points.split(height, -2))
    results.push_back(of_tile(std::ssize(results) * height, rows));
  return cat(results, -2);
}

// Along the last dimension. As in PyTorch's cdist, and unlike in its norm, each tie gets the whole gradient.
Tensor largest_magnitude(const Tensor& differences) {
  const Tensor magnitudes = differences.abs();
  const Tensor largest = magnitudes.detach().amax(-1, true);
  const Tensor moving = where((magnitudes == largest) & largest.isfinite(), magnitudes - largest, 0);
  return largest.squeeze(-1) + moving.sum(-1);
}

Tensor cdist_reference(const Tensor& x1, const Tensor& x2, double p, bool by_product) {
  check_floating("x1", x1);
  check_same_dtype("x1", x1, "x2", x2);
  TENON_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
              "needs rows of one length, got shapes {} and {}", x1.sizes(), x2.sizes());
  TENON_CHECK(p >= 0, "p must not be negative, got {}", p);
  const Tensor a = widen(x1);
  const Tensor b = widen(x2);
  if (p == 2 && by_product) {
    const Tensor squared =
        a.square().sum(-1, true) - 2 * matmul(a, b.mT()) + b.square().sum(-1).unsqueeze(-2);
    // Rounding may go below 0, where the root has no gradient.
    const Tensor coincide = squared <= 0;
    return squared.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0).to(x1.dtype());
  }
  const Tensor columns = b.unsqueeze(-3);
  const int64_t per_row =
      detail::checked_numel(broadcast_shapes(a.slice(-2, 0, 1).unsqueeze(-2).sizes(), columns.sizes()));
  return by_tiles(a, per_row,
                  [&](int64_t /*first*/, const Tensor& rows) {
                    const Tensor differences = rows.unsqueeze(-2) - columns;
                    // Rows without elements are 0 apart in any norm.
                    if (a.size(-1) == 0) return differences.sum(-1);
                    return std::isinf(p) && differences.requires_grad() ? largest_magnitude(differences)
                                                                        : differences.norm(p, -1);
                  })
      .to(x1.dtype());
}

TensorSpec dilated_select_shape(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  TENON_CHECK(candidates.dim() >= 2 && !candidates.is_floating_point() && candidates.dtype() != kBool,
              "needs integers of shape [..., rows, candidates], got {} of shape {}", candidates.dtype(),
              candidates.sizes());
  TENON_CHECK(k >= 0 && dilation > 0, "needs k of at least 0 and a dilation of at least 1, got {} and {}", k,
              dilation);
  Scalar(fill).check_fits(candidates.dtype());
  TensorSpec spec{.sizes = candidates.sizes(), .dtype = candidates.dtype()};
  spec.sizes.back() = k;
  return spec;
}

// Each match is scattered to the slot of its rank, and all else to a spare slot at the end.
Tensor dilated_select_reference(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  const Tensor matches = candidates.to(kInt64) % dilation ==
                         arange(candidates.size(-2), candidates.device()).unsqueeze(1) % dilation;
  const Tensor slots = where(matches, matches.cumsum(-1) - 1, k).clamp_max_(k);
  DimVector sizes = candidates.sizes();
  sizes.back() = k + 1;
  return candidates.new_full(sizes, fill).scatter_(-1, slots, candidates).narrow(-1, 0, k);
}

void check_points(const Tensor& points) {
  TENON_CHECK(points.dim() == 3 && points.is_floating_point(),
              "needs floating-point coordinates of shape [B, N, C], got {} of shape {}", points.dtype(),
              points.sizes());
}

TensorSpec nearest_shape(const Tensor& points, int64_t k) {
  check_points(points);
  TENON_CHECK(k >= 0 && k <= points.size(1), "{} points do not have {} neighbours", points.size(1), k);
  TENON_CHECK(points.size(1) <= INT32_MAX, "takes at most 2^31 - 1 points, got {}", points.size(1));
  return {.sizes = {points.size(0), points.size(1), k}, .dtype = kInt64};
}

Tensor nearest_reference(const Tensor& points, int64_t k) {
  const Tensor all = widen(points);
  const Tensor index = arange(all.size(1), all.device());
  return by_tiles(all, all.numel(), [&](int64_t first, const Tensor& rows) {
    const Tensor squared = (rows.unsqueeze(2) - all.unsqueeze(1)).square().sum(-1);
    const Tensor is_itself = index.narrow(0, first, rows.size(1)).unsqueeze(1) == index;
    return op::sorted_indices(squared.masked_fill(is_itself, -1), k, -1, false);
  });
}

}  // namespace

void declare_neighbours() {
  declare_composed(cdist_op, "tenon::cdist", {"x1", "x2", "p", "by_product"}, cdist_reference);
  op::dilated_select.declare({
      .name = "tenon::dilated_select",
      .arguments = {"candidates", "k", "dilation", "fill"},
      .shape = dilated_select_shape,
      .reference = dilated_select_reference,
      .gradient = kNotDifferentiable,
  });
  op::nearest_neighbours.declare({
      .name = "tenon::nearest_neighbours",
      .arguments = {"points", "k"},
      .shape = nearest_shape,
      .reference = nearest_reference,
      .gradient = kNotDifferentiable,
  });
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, std::optional<int64_t> compute_mode) {
  const int64_t mode = compute_mode.value_or(0);
  TENON_CHECK(mode >= 0 && mode <= 2, "cdist: compute_mode must be 0, 1 or 2, got {}", mode);
  const auto has_many_rows = [](const Tensor& x) { return x.defined() && x.dim() >= 2 && x.size(-2) > 25; };
  return cdist_op(x1, x2, p, mode == 1 || (mode == 0 && (has_many_rows(x1) || has_many_rows(x2))));
}

Tensor dilated_select(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  return op::dilated_select(candidates, k, dilation, fill);
}

Tensor dilated_knn(const Tensor& points, int64_t k, int64_t dilation, DilationRule rule) {
  return named("dilated_knn", [&] {
    check_points(points);
    TENON_CHECK(k > 0 && dilation > 0, "k and the dilation must be positive, got {} and {}", k, dilation);
    TENON_CHECK(k <= points.size(1) / dilation,
                "{} neighbours at dilation {} need at least their product of points, got shape {}", k,
                dilation, points.sizes());
    if (rule == DilationRule::EveryDth)
      return op::nearest_neighbours(points, k * dilation).slice(2, 0, {}, dilation).contiguous();
    // A point's candidates are the points of its own residue, so each residue is a search of its own.
    Tensor neighbours = points.new_empty({points.size(0), points.size(1), k}, kInt64);
    for (int64_t residue = 0; residue < dilation; ++residue) {
      const Tensor within = op::nearest_neighbours(points.slice(1, residue, {}, dilation), k);
      neighbours.slice(1, residue, {}, dilation).copy_(within.mul_(dilation).add_(residue));
    }
    return neighbours;
  });
}

}  // namespace tenon
