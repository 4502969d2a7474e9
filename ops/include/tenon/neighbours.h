// Distances between points, and the neighbourhoods of graph networks.
#pragma once

#include <cstdint>
#include <optional>

#include "tenon/tensor.h"

namespace tenon {

/// [..., P, R]: the p-norm distance from each row of `x1` [..., P, M] to each of `x2` [..., R, M].
/// For p = 2, `compute_mode` 1 uses a matrix product, which is faster and less exact, and 2 does not. By
/// default only a product in float64 is used: above 25 rows, for float64 and on devices other than the CPU.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2, std::optional<int64_t> compute_mode = {});

/// For each row r of the second-last axis of the integer `candidates`: the first k entries c with
/// `c % dilation == r % dilation`, then `fill`. The remainder is never negative, as that of `remainder`.
Tensor dilated_select(const Tensor& candidates, int64_t k, int64_t dilation, int64_t fill = 0);

/// How dilated_knn thins out the neighbours of point r.
enum class DilationRule : uint8_t {
  /// Every d-th of the k * d nearest points.
  EveryDth,
  /// The k nearest among the points c with `c % d == r % d`, as dilated_select picks them.
  Residue,
};

/// [B, N, k]: for each of `points` [B, N, C], the indices of its neighbours by Euclidean distance. The point
/// itself comes first, then the others from near to far; of equal distances the lowest index, and NaN last.
/// N is at least `k * dilation`. Memory grows with N, not with its square.
Tensor dilated_knn(const Tensor& points, int64_t k, int64_t dilation = 1,
                   DilationRule rule = DilationRule::EveryDth);

}  // namespace tenon
