// Reading and updating a few elements of a large tensor, at a cost that does not grow with that tensor.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

/// An index that is expanded across the other dimensions needs sorting only once. This drops its repeats.
Tensor without_repeats(Tensor index, int64_t dim);

/// Whether a scatter by `index` reaches so little of `self` that working on an Excerpt repays its sort.
bool reaches_few(const Tensor& index, const Tensor& self, int64_t dim);

/// The elements that an index names along a dimension, as a small tensor in the shape of that index. A
/// scatter by `slots` into `self.gather(dim, places)` does to them what one by the index would do in `self`.
struct Excerpt {
  Excerpt(const Tensor& index, int64_t dim);

  /// The index, sorted. Of the copies that it makes of one element, only the last is updated. So scattering
  /// the excerpt back by `places` leaves the right one.
  Tensor places;
  Tensor slots;
};

/// The elements at the row-major `positions`, which must not be negative, in the shape of those.
Tensor gather_flat(const Tensor& self, const Tensor& positions);

/// For a tensor that gives the one value of a fill.
void check_fill_value(const Tensor& value, Dtype dtype);

}  // namespace tenon
