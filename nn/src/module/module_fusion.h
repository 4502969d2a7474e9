#pragma once

#include <array>

#include "tenon/nn/norms.h"
#include "tenon/ops.h"

namespace tenon::nn {

using ModuleRun = std::array<const Module*, 4>;

/// If the first few of `run`, which ends in nulls, are built-in modules that one operator computes, replaces
/// `x` by their output and returns how many they are. Otherwise returns 0.
size_t apply_fused(const ModuleRun& run, Tensor& x);

/// Calls `function` with the module's running statistics and options, and counts the batch.
using BatchNormFunction =
    std::function<Tensor(const OptionalTensor&, const OptionalTensor&, const BatchNormFuncOptions&)>;
Tensor with_batch_norm_of(const BatchNormBase& norm, const BatchNormFunction& function);

}  // namespace tenon::nn
