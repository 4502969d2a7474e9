// What the view operators share with the views that are composed of them.
#pragma once

#include <algorithm>

#include "ops/support/rules.h"

namespace tenon {

inline int64_t existing_dim(const Tensor& self, int64_t dim) {
  TENON_CHECK(self.dim() > 0, "needs a tensor with at least one dimension");
  return wrap_dim(dim, self.dim());
}

/// `sizes` with its -1, if it has one, worked out from the number of elements in `from`.
inline DimVector infer_sizes(IntArrayRef sizes, IntArrayRef from) {
  DimVector result(sizes);
  int64_t* unknown = std::find(result.begin(), result.end(), -1);
  TENON_CHECK(std::count(unknown, result.end(), -1) <= 1, "only one size can be -1, got {}", sizes);
  const int64_t numel = detail::checked_numel(from);
  if (unknown != result.end()) {
    *unknown = 1;
    const int64_t known = detail::checked_numel(result);
    TENON_CHECK(known != 0 || numel != 0, "the -1 in {} could be any size, since there are no elements",
                sizes);
    *unknown = known == 0 ? 0 : numel / known;
  }
  TENON_CHECK(detail::checked_numel(result) == numel, "shape {} does not fit the {} elements of shape {}",
              sizes, numel, from);
  return result;
}

inline DimVector identity_order(int64_t rank) {
  DimVector order;
  for (int64_t d = 0; d < rank; ++d) order.push_back(d);
  return order;
}

}  // namespace tenon
