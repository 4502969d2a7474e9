#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit UnaryWith<IntArrayRef> view, expand, flip;

}  // namespace op

/// See GraphOps::give_view_gradient.
void give_view_gradient(BackwardPass& pass, const detail::Layout& input, const detail::Layout& view);

void declare_views();
void declare_as_strided();
void declare_copies();
void declare_channel_shuffle();
void declare_rearrangements();

inline void register_shape() {
  declare_views();
  declare_as_strided();
  declare_copies();
  declare_channel_shuffle();
  declare_rearrangements();
}

}  // namespace tenon
