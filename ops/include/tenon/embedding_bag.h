#pragma once

#include <optional>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {

/// Looks up the vector `indices` in `weight` [rows, width], and combines the rows of each bag. `offsets`
/// lists where each bag starts in `indices`, beginning with 0. With `include_last_offset` it also lists where
/// the last bag ends.
///
/// `mode` is 0 for the sum, 1 for the mean and 2 for the maximum. An empty bag gives zeros. A sum may scale
/// each row by its entry in `per_sample_weights`. Indices that equal `padding_idx` are left out of their
/// bags. `scale_grad_by_freq` and `sparse` are as in `embedding`.
///
/// Returns the result [bags, width]; the bag of each index, which is `bags` for one that is left out; the
/// size of each bag; and for a maximum, the row that each element of the result came from.
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale_grad_by_freq = false,
    int64_t mode = 0, bool sparse = false, const OptionalTensor& per_sample_weights = {},
    bool include_last_offset = false, std::optional<int64_t> padding_idx = {});

}  // namespace tenon
