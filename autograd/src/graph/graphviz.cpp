#include <fmt/format.h>

#include <map>

#include "graph.h"
#include "tenon/debugging.h"

namespace tenon {
namespace {

using detail::Edge;
using detail::message;

// DOT has no escape for a control byte, so the label shows its code, as in \x0a.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (const auto byte = static_cast<uint8_t>(c); byte < 0x20 || byte == 0x7F) {
      result += fmt::format("\\\\x{:02x}", byte);
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result;
}

// A box for an operator and an ellipse for a leaf, with a line for each output.
std::string describe(const detail::Node& node, const StateDict& names) {
  std::string label = node.is_leaf() ? "" : escaped(node.name) + "\\n";
  for (uint32_t output = 0; output < node.outputs.size(); ++output) {
    if (output > 0) label += "\\n";
    for (const auto& [name, tensor] : names) {
      const Edge& edge = detail::edge_of(tensor);
      if (edge.node.get() == &node && edge.output == output) label += escaped(name) + ": ";
    }
    label += message("{} {}", {node.outputs[output].dtype, node.outputs[output].sizes});
  }
  return message("label=\"{}\"{}", {label, node.is_leaf() ? ", shape=ellipse" : ""});
}

}  // namespace

std::string autograd::to_dot(TensorList outputs, const StateDict& names) {
  // Nodes are numbered as they are found, so equal graphs give equal text.
  std::vector<const detail::Node*> nodes;
  std::map<const detail::Node*, size_t> numbers;
  std::string text = "digraph {\n  node [shape=box];\n";
  const auto connect = [&](const Edge& from, const std::string& to) {
    const auto [entry, is_new] = numbers.try_emplace(from.node.get(), nodes.size());
    if (is_new) nodes.push_back(from.node.get());
    const std::string which = from.node->outputs.size() > 1 ? message(" [label={}]", {from.output}) : "";
    text += message("  n{} -> {}{};\n", {entry->second, to, which});
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    TENON_CHECK(outputs[i].requires_grad(), "to_dot: output {} does not require grad, so it has no graph", i);
    text += message("  output{} [shape=plain];\n", {i});
    connect(detail::edge_of(outputs[i]), message("output{}", {i}));
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    const detail::Node& node = *nodes[i];
    text += message("  n{} [{}];\n", {i, describe(node, names)});
    for (const Edge& input : node.inputs) {
      if (input) connect(input, message("n{}", {i}));
    }
  }
  return text + "}\n";
}

}  // namespace tenon
