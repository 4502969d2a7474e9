// The rules for `vmap` and `jvp` that several operators share. Each takes the operator's handle.
#pragma once

#include "rules.h"

namespace tenon {

using func::Batch;
using func::Tangents;

/// The sum of two tangents, either of which may be undefined. It overwrites `a` if nothing else can see that.
inline Tensor plus(Tensor a, const Tensor& b) {
  if (!a.defined()) return b;
  if (!b.defined()) return a;
  const detail::TensorImpl& impl = a.impl();
  const bool is_scratch = impl.use_count() == 1 && impl.storage->use_count() == 1 && !impl.storage->shadows &&
                          !a.requires_grad() && detail::is_dense(a);
  const bool fits =
      a.dtype() == b.dtype() && detail::broadcasts_to(b.sizes(), a.sizes()) && !b.impl().storage->shadows;
  return is_scratch && fits ? a.add_(b) : a + b;
}

/// For an operator that is linear in its first argument, and has no other with a tangent.
template <const auto& kOp>
inline constexpr auto kLinear = [](const Tangents& tangents, const Tensor& self, const auto&... rest) {
  return kOp(tangents.or_zeros(self), rest...);
};

/// For an operator that is linear in each of its first two arguments.
template <const auto& kOp>
inline constexpr auto kBilinear =
    [](const Tangents& tangents, const Tensor& a, const Tensor& b, const auto&... rest) {
      const Tensor da = tangents.of(a);
      const Tensor db = tangents.of(b);
      return plus(da.defined() ? kOp(da, b, rest...) : da, db.defined() ? kOp(a, db, rest...) : db);
    };

/// `batch.stacked(tensor)`, with an example that has no dimensions as one of shape [1].
inline Tensor stacked_vectors(const Batch& batch, const Tensor& tensor) {
  return tensor.dim() == 0 ? batch.stacked(tensor).unsqueeze(1) : batch.stacked(tensor);
}

/// An example's dimension as one of its batch.
constexpr int64_t behind_batch(int64_t dim) { return dim < 0 ? dim : dim + 1; }

/// For an operator whose arguments begin with a tensor and one of its dimensions.
template <const auto& kOp>
inline constexpr auto kAlongDim = [](const Batch& batch, const Tensor& self, int64_t dim) {
  return kOp(stacked_vectors(batch, self), behind_batch(dim));
};

/// The same with a list of dimensions, where an empty list means all.
template <const auto& kOp>
inline constexpr auto kOverDims =
    [](const Batch& batch, const Tensor& self, IntArrayRef dims, const auto&... rest) {
      DimVector shifted;
      for (const int64_t dim : dims) shifted.push_back(behind_batch(dim));
      for (int64_t d = 1; dims.empty() && d <= std::max<int64_t>(self.dim(), 1); ++d) shifted.push_back(d);
      return kOp(stacked_vectors(batch, self), shifted, rest...);
    };

/// For an operator on [N, ...] that treats the N items apart, and has no other tensor.
template <const auto& kOp>
inline constexpr auto kItemByItem = [](const Batch& batch, const Tensor& self, const auto&... rest) {
  return kOp(batch.folded(self), rest...);
};

}  // namespace tenon
