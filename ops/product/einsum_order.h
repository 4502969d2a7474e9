#pragma once

#include <vector>

#include "tenon/tensor.h"

namespace tenon {

/// A cheap order in which to contract operands, in the form of einsum's `path`. Each shape has a size for
/// every label, which is 1 where the operand lacks it. The first `output_rank` labels are the output's.
DimVector cheap_contraction_order(std::vector<DimVector> shapes, int64_t output_rank);

}  // namespace tenon
