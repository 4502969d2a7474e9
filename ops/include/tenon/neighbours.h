// Distances between points, and nearest-neighbour search for graph networks.
#pragma once

#include <cstdint>
#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// Returns the p-norm distance from each row of `x1` [..., P, M] to each row of `x2`
/// [..., R, M], as [..., P, R].
///
/// For p = 2, `compute_mode` 1 uses a matrix product, which is faster but less accurate, and mode 2 uses
/// differences. The default mode uses differences too, except when P or R exceeds 25 and the inputs are
/// float64 or are not on the CPU. It then uses a matrix product in float64.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2, std::optional<int64_t> compute_mode = {});

/// Selects k entries from each row of the integer tensor `candidates` [..., R, M], and returns [..., R, k].
/// Row r keeps its first k entries c with `c % dilation == r % dilation`, and is padded with `fill` if it has
/// fewer. As in `remainder`, the result of `%` is never negative.
Tensor dilated_select(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill = 0);

/// How dilated_knn chooses the neighbours of point r, for a dilation d.
enum class DilationRule : uint8_t {
  /// Every d-th of the k * d nearest points.
  EveryDth,
  /// The k nearest among the points c with `c % d == r % d`, as dilated_select picks them.
  Residue,
};

/// Returns the indices [B, N, k] of the k neighbours of each of `points` [B, N, C], by Euclidean
/// distance. The point itself comes first, followed by the others from nearest to farthest. Ties go to
/// the lowest index, and NaN distances come last. N must be at least `k * dilation`. Memory use is
/// linear in N, not quadratic.
Tensor dilated_knn(const Tensor& points, int64_t k, int64_t dilation = 1,
                   DilationRule rule = DilationRule::EveryDth);

}  // namespace tenon
