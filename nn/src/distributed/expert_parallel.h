#pragma once

#include <functional>

#include "tenon/distributed/group.h"
#include "tenon/moe.h"

namespace tenon::detail {

using Experts = std::function<Tensor(const Tensor& rows, const moe::Routing& routing)>;

/// Takes permuted rows to the ranks that own their experts, has `own_experts` transform those that arrive
/// here, and brings the results back. Rank r of R owns the r-th run of E / R experts.
Tensor apply_remote_experts(const Tensor& rows, const moe::Routing& routing, const distributed::Group& group,
                            const Experts& own_experts);

}  // namespace tenon::detail
