// The history of views, and of writes through them. See Note [Views] in graph.h.
#pragma once

#include "graph.h"

namespace tenon::detail {

/// Marks `view` as a view of `input`'s root base.
void track_view(const Tensor& view, const Tensor& input, bool grad_enabled);

/// Rebuilds the view's edge if its base has a newer history.
void refresh_view(const Tensor& view);

/// Throws if a write to `target`, made while gradients are on, could not be differentiated.
void check_recordable_write(const Tensor& target, bool writes_differentiable_values);

/// Records that `target` now holds the values that `edge` stands for.
void record_write(const Tensor& target, Edge edge);

}  // namespace tenon::detail
