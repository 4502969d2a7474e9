// The history of views, and of writes through them. See Note [Views] in graph.h.
#pragma once

#include "graph.h"

namespace tenon::detail {

/// Marks `view` as a view of `input`'s root base.
void track_view(const Tensor& view, const Tensor& input, bool grad_enabled, bool one_of_several);

/// Throws for a view made while gradients were off, if values that need a gradient have since been written
/// to its base: using it would silently cut that gradient off.
void check_recordable_read(const Tensor& tensor);

/// Rebuilds the view's edge if its base has a newer history.
void refresh_view(const Tensor& view);

/// Gives a view an edge straight to its base; does nothing to another tensor. A write needs that edge, since
/// as_strided can reach elements that the views in between do not hold.
void link_view_to_base(const Tensor& view);

/// Throws if a write to `target`, made while gradients are on, could not be differentiated.
void check_recordable_write(const Tensor& target, bool writes_differentiable_values);

/// Records that `target` now holds the values that `edge` stands for.
void record_write(const Tensor& target, Edge edge);

}  // namespace tenon::detail
