#pragma once

#include "graph.h"
#include "tenon/onnx.h"

namespace tenon::onnx {

/// Writes the graph as a ModelProto. The options must have a name for each input and each output.
void write_model(const Graph& graph, const std::string& path, const SaveOptions& options);

}  // namespace tenon::onnx
