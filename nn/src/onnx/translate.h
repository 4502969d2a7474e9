// From one call of a model to an ONNX graph for inputs of those sizes.
#pragma once

#include "autograd/src/replay/call_graph.h"
#include "graph.h"

namespace tenon::onnx {

/// Whether such a call has a translation of its own.
bool has_rule(const Operator& op, ArrayRef<Value> arguments);

Graph translate(const detail::CallGraph& calls);

}  // namespace tenon::onnx
