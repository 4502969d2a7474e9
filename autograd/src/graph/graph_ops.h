#pragma once

#include "tenon/gradient.h"

namespace tenon::detail {

/// The few differentiable operators that the graph's own bookkeeping needs. The ops layer defines the table.
struct GraphOps {
  Tensor (*add)(const Tensor& a, const Tensor& b);
  void (*add_in_place)(const Tensor& target, const Tensor& addend);
  void (*copy)(const Tensor& target, const Tensor& source);
  Tensor (*clone)(const Tensor& tensor);
  Tensor (*sum_to)(const Tensor& tensor, IntArrayRef sizes);
  Tensor (*convert)(const Tensor& tensor, Device device, Dtype dtype);
  Tensor (*as_strided)(const Tensor& tensor, const Layout& layout);
  /// Gives input 0 of the pass, which is laid out as `input`, its share of the gradient of its view `view`.
  void (*give_view_gradient)(BackwardPass& pass, const Layout& input, const Layout& view);
};

extern constinit const GraphOps graph_ops;

}  // namespace tenon::detail
