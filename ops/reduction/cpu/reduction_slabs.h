#pragma once

#include "ops/support/rules.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// A reduction copies an input that has gaps or overlaps, and the windows of `unfold` can be far larger than
/// their memory. So this calls `reduce(results, input)` for slabs of such an input, cut across a dimension
/// that stays. `out` is contiguous, and `results` is the slab's part of it, with size 1 in the reduced
/// dimensions.
template <class Reduce>
void for_each_slab(const Tensor& out, const Tensor& self, IntArrayRef dims, const Reduce& reduce) {
  constexpr int64_t kSlabElements = int64_t{1} << 20;
  const DimVector kept = reduced_sizes(self.sizes(), dims, true);
  const Tensor results = detail::alias(out, kept, detail::contiguous_strides(kept), 0);
  if (self.numel() <= kSlabElements || self.numel() <= detail::checked_extent(self.sizes(), self.strides()))
    return reduce(results, self);
  const int64_t dim = std::ranges::max_element(kept) - kept.begin();
  if (kept[dim] == 1) return reduce(results, self);
  const int64_t length = std::max<int64_t>(kSlabElements / (self.numel() / kept[dim]), 1);
  for (int64_t first = 0; first < kept[dim]; first += length)
    reduce(results.slice(dim, first, first + length), self.slice(dim, first, first + length));
}

}  // namespace tenon::cpu
