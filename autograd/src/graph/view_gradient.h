// The backward functions of views. The engine knows these types, and takes the same view of the input's
// gradient when a later node wants to add to the view's.
#pragma once

#include "graph_ops.h"

namespace tenon::detail {

/// For a view that holds each of its input's elements at most once.
struct ViewGradient {
  Tensor view_of(const Tensor& whole) const { return take_view(whole, arguments); }

  void operator()(BackwardPass& pass) const {
    if (undo_view != nullptr) return pass.set(0, undo_view(pass.grad(), arguments));
    graph_ops.add_in_place(view_of(pass.running_sum(0)), pass.grad());
  }

  using Function = Tensor (*)(const Tensor& tensor, IntArrayRef arguments);
  DimVector arguments;
  Function take_view;
  /// For a view of all the elements, whose gradient then needs no copy.
  Function undo_view = nullptr;
};

/// For a view of all the elements in their order. Not every gradient has the strides to be viewed likewise.
struct ReshapeGradient {
  void operator()(BackwardPass& pass) const { pass.set(0, reshape(pass.grad(), pass.input_sizes(0))); }

  ViewGradient::Function reshape;
};

}  // namespace tenon::detail
