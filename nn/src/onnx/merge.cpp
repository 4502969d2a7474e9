#include "merge.h"

#include <algorithm>
#include <map>
#include <set>

#include "batch_formula.h"

namespace tenon::onnx {
namespace {

using Formulas = std::map<int32_t, BatchFormula>;  // by node

bool is_same_constant(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() && bytes_of(a) == bytes_of(b);
}

// Whether they agree, apart from where their inputs come from and the values of constants.
bool is_same_step(const Node& a, const Node& b) {
  const auto is_same_attribute = [](const Attribute& x, const Attribute& y) {
    return std::string_view(x.name) == y.name && x.value == y.value;
  };
  return a.type == b.type && a.inputs.size() == b.inputs.size() &&
         std::ranges::equal(a.attributes, b.attributes, is_same_attribute) &&
         (a.type != kWeight || is_same_weight(a.value, b.value));
}

constexpr const char* kAdvice = "use operators that work on the whole batch, or export without dynamic_batch";

[[noreturn]] void fail_to_match(int64_t batch, int64_t other_batch, const Node& node, const Node& other) {
  TENON_CHECK(batch != other_batch,
              "two calls of the model differ at {}, so the model keeps state between calls or depends on "
              "something outside its inputs; make that an input",
              node.origin);
  TENON_CHECK(
      node.type != kWeight || other.type != kWeight,
      "{} uses another tensor from outside the call at batch size {} than at {}, so the model keeps state "
      "between calls or takes other steps; make the state an input, or export without dynamic_batch",
      node.origin, other_batch, batch);
  TENON_FAIL("the model takes other steps at batch size {} than at {}, first at {} and at {}; {}",
             other_batch, batch, other.origin, node.origin, kAdvice);
}

void check_same_steps(const Trace& first, const Trace& other) {
  const Graph& a = first.graph;
  const Graph& b = other.graph;
  for (size_t i = 0; i < std::min(a.nodes.size(), b.nodes.size()); ++i) {
    if (!is_same_step(a.nodes[i], b.nodes[i]) || a.nodes[i].inputs != b.nodes[i].inputs)
      fail_to_match(first.batch, other.batch, a.nodes[i], b.nodes[i]);
  }
  const auto is_same_port = [](const Port& x, const Port& y) {
    return x.wire == y.wire && x.sizes.size() == y.sizes.size();
  };
  if (!std::ranges::equal(a.outputs, b.outputs, is_same_port))
    fail_to_match(first.batch, other.batch, a.nodes.back(), b.nodes.back());
}

Formulas fit_constants(ArrayRef<Trace> traces) {
  Formulas formulas;
  const std::deque<Node>& nodes = traces[0].graph.nodes;
  for (int32_t i = 0; i < std::ssize(nodes); ++i) {
    if (nodes[i].type != kConstant) continue;
    std::vector<BatchFormula::Point> points;
    bool varies = false;
    for (const Trace& trace : traces) {
      points.push_back({trace.batch, trace.graph.nodes[i].value});
      varies = varies || !is_same_constant(nodes[i].value, points.back().value);
    }
    if (!varies) continue;
    if (traces[0].batch == traces[1].batch) fail_to_match(0, 0, nodes[i], nodes[i]);
    const std::optional<BatchFormula> formula = BatchFormula::fit(points);
    if (!formula) {
      throw NoFormula(
          detail::message("a size or a constant in {} changes with the batch size, and no simple formula "
                          "gives it: it is {}; {}",
                          {nodes[i].origin, BatchFormula::describe(points), kAdvice}));
    }
    formulas.emplace(i, *formula);
  }
  return formulas;
}

// Walks both graphs from their outputs, and passes over the nodes that a size of 1 can make unnecessary.
void check_single(const Trace& general, const Formulas& formulas, const Graph& single) {
  const auto skip_views = [](const Graph& graph, Wire wire) {
    while (wire && (graph.nodes[wire.node].type == "Reshape" || graph.nodes[wire.node].type == "Expand"))
      wire = graph.nodes[wire.node].inputs[0];
    return wire;
  };
  const Graph& graph = general.graph;
  if (graph.outputs.size() != single.outputs.size())
    fail_to_match(general.batch, 1, graph.nodes.back(), single.nodes.back());
  std::vector<std::pair<Wire, Wire>> pending;
  pending.reserve(graph.outputs.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    pending.emplace_back(graph.outputs[i].wire, single.outputs[i].wire);
  std::set<std::pair<int32_t, int32_t>> seen;
  while (!pending.empty()) {
    const Wire a = skip_views(graph, pending.back().first);
    const Wire b = skip_views(single, pending.back().second);
    pending.pop_back();
    const Node& node = graph.nodes[a.node];
    const Node& other = single.nodes[b.node];
    bool agrees = a.output == b.output && a.dtype == b.dtype && is_same_step(node, other) &&
                  (node.type != kInput || a.node == b.node);
    if (agrees && node.type == kConstant) {
      const auto formula = formulas.find(a.node);
      agrees = formula == formulas.end() ? is_same_constant(node.value, other.value)
                                         : formula->second.gives({1, other.value});
    }
    if (!agrees) fail_to_match(general.batch, 1, node, other);
    if (!seen.emplace(a.node, b.node).second) continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (static_cast<bool>(node.inputs[i]) != static_cast<bool>(other.inputs[i]))
        fail_to_match(general.batch, 1, node, other);
      if (node.inputs[i]) pending.emplace_back(node.inputs[i], other.inputs[i]);
    }
  }
}

// `moved` says where the first output of each node went.
Wire follow(Wire wire, ArrayRef<Wire> moved) {
  return {moved[wire.node].node, wire.output == 0 ? moved[wire.node].output : wire.output, wire.dtype};
}

std::vector<Port> merge_ports(ArrayRef<Trace> traces, std::vector<Port> Graph::* list, ArrayRef<Wire> moved) {
  std::vector<Port> ports = traces[0].graph.*list;
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i].wire = follow(ports[i].wire, moved);
    for (size_t d = 0; d < ports[i].sizes.size(); ++d) {
      int64_t& size = ports[i].sizes[d];
      bool is_fixed = true;
      bool is_batch = true;
      for (const Trace& trace : traces) {
        is_fixed = is_fixed && (trace.graph.*list)[i].sizes[d] == size;
        is_batch = is_batch && (trace.graph.*list)[i].sizes[d] == trace.batch;
      }
      if (!is_fixed) size = is_batch ? Port::kBatch : Port::kUnknown;
    }
  }
  return ports;
}

}  // namespace

Graph merge(ArrayRef<Trace> traces, const Graph* single, BatchSource source) {
  for (const Trace& trace : traces.slice(1)) check_same_steps(traces[0], trace);
  const Formulas formulas = fit_constants(traces);
  if (single != nullptr) check_single(traces[0], formulas, *single);

  const Graph& first = traces[0].graph;
  Graph merged;
  Wire batch;
  std::vector<Wire> moved;
  for (int32_t i = 0; i < std::ssize(first.nodes); ++i) {
    Node node = first.nodes[i];
    if (const auto formula = formulas.find(i); formula != formulas.end()) {
      if (!batch) {
        const Wire shape = merged.add("Shape", kInt64, {moved[first.inputs[source.input].wire.node]});
        batch = merged.gather(shape, 0, merged.number(source.dim));
      }
      moved.push_back(formula->second.add_to(merged, batch));
      continue;
    }
    for (Wire& input : node.inputs) {
      if (input) input = follow(input, moved);
    }
    if (std::ranges::all_of(traces, [&](const Trace& trace) { return trace.graph.nodes[i].is_idle; })) {
      moved.push_back(node.inputs[0]);
      continue;
    }
    // A constant shape lets a runtime infer more, and fuse more.
    if (node.type == "Reshape" && node.attributes.empty()) {
      const auto formula = formulas.find(first.nodes[i].inputs[1].node);
      const Tensor shape = formula == formulas.end() ? Tensor() : formula->second.with_one_unknown();
      if (shape.defined()) node.inputs[1] = merged.constant(shape);
    }
    moved.push_back(merged.add(std::move(node), kFloat32));
  }
  merged.inputs = merge_ports(traces, &Graph::inputs, moved);
  merged.outputs = merge_ports(traces, &Graph::outputs, moved);
  merged.prune();
  return merged;
}

}  // namespace tenon::onnx
