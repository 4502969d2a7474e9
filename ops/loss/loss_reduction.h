#pragma once

#include "tenon/ops.h"

namespace tenon {

/// A mean divides by the sum of `weights`, if there are any.
inline Tensor reduce_terms(const Tensor& terms, Reduction reduction, const Tensor& weights = {}) {
  TENON_CHECK(reduction != Reduction::BatchMean, "the reduction must be None, Mean or Sum, got BatchMean");
  if (reduction == Reduction::None) return terms;
  if (reduction == Reduction::Sum) return terms.sum();
  return weights.defined() ? terms.sum() / weights.sum() : terms.mean();
}

}  // namespace tenon
