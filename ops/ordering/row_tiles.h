#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "tenon/ops.h"

namespace tenon {

/// For references that compare each row of `points` with many others. Calls `of_tile(first, rows)` for pieces
/// of the second-last dimension that need only about a million elements each, and joins the results along it.
inline Tensor by_tiles(const Tensor& points, int64_t elements_per_row,
                       const std::function<Tensor(int64_t, const Tensor&)>& of_tile) {
  constexpr int64_t kTileElements = int64_t{1} << 20;
  const int64_t height = std::max<int64_t>(kTileElements / std::max<int64_t>(elements_per_row, 1), 1);
  std::vector<Tensor> results;
  for (const Tensor& rows : points.split(height, -2))
    results.push_back(of_tile(std::ssize(results) * height, rows));
  return cat(results, -2);
}

}  // namespace tenon
