// ONNX has only values. So a view is read by computing it from its base, and written by rebuilding the base.
#pragma once

#include "graph.h"
#include "tenon/operator.h"

namespace tenon::onnx {

/// One result of a view operator.
struct View {
  const Operator& op;
  ArrayRef<Value> arguments;
  /// Which of the operator's results it is.
  size_t piece;
  /// For as_strided, which may reach outside its argument, this is the tensor that owns the memory.
  const TensorSpec& base;
  const TensorSpec& result;
};

Wire read_view(Graph& graph, const View& view, Wire base);

/// Whether `rebuild_base` can take the view.
bool can_rebuild_base(const View& view);
/// The base, with `part` in place of the view's elements.
Wire rebuild_base(Graph& graph, const View& view, Wire base, Wire part);

}  // namespace tenon::onnx
