#include "ops.h"
#include "ops/support/rules.h"
#include "row_tiles.h"

namespace tenon {
namespace {

TensorSpec dilated_select_shape(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  TENON_CHECK(candidates.dim() >= 2 && !candidates.is_floating_point() && candidates.dtype() != kBool,
              "needs integers of shape [..., rows, candidates], got {} of shape {}", candidates.dtype(),
              candidates.sizes());
  TENON_CHECK(k >= 0 && dilation > 0, "needs k of at least 0 and a dilation of at least 1, got {} and {}", k,
              dilation);
  Scalar(fill).check_fits(candidates.dtype());
  return {.sizes = with_size(candidates.sizes(), -1, k), .dtype = candidates.dtype()};
}

// Each match is scattered to the slot of its rank, and all else to a spare slot at the end.
Tensor dilated_select_reference(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  const Tensor matches = candidates.to(kInt64) % dilation ==
                         arange(candidates.size(-2), candidates.device()).unsqueeze(1) % dilation;
  const Tensor slots = where(matches, matches.cumsum(-1) - 1, k).clamp_max_(k);
  const DimVector sizes = with_size(candidates.sizes(), -1, k + 1);
  return candidates.new_full(sizes, fill).scatter_(-1, slots, candidates).narrow(-1, 0, k);
}

void check_points(const Tensor& points) {
  TENON_CHECK(points.dim() == 3 && points.is_floating_point(),
              "needs floating-point coordinates of shape [B, N, C], got {} of shape {}", points.dtype(),
              points.sizes());
}

TensorSpec nearest_shape(const Tensor& points, int64_t k) {
  check_points(points);
  TENON_CHECK(k >= 0 && k <= points.size(1),
              "k must be from 0 to the number of points, {}, got {} neighbours", points.size(1), k);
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
  declare_not_differentiable(op::dilated_select, "tenon::dilated_select",
                             {"candidates", "k", "dilation", "fill"}, dilated_select_shape,
                             dilated_select_reference);
  declare_not_differentiable(op::nearest_neighbours, "tenon::nearest_neighbours", {"points", "k"},
                             nearest_shape, nearest_reference);
}

Tensor dilated_select(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill) {
  return op::dilated_select(candidates, k, dilation, fill);
}

Tensor dilated_knn(const Tensor& points, int64_t k, int64_t dilation, DilationRule rule) {
  return named("dilated_knn", [&] {
    check_points(points);
    TENON_CHECK(k > 0 && dilation > 0, "k and the dilation must be positive, got {} and {}", k, dilation);
    TENON_CHECK(k <= points.size(1) / dilation,
                "finding {} neighbours at dilation {} needs at least k * dilation points, got shape {}", k,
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
