// One direction of one layer of an LSTM or a GRU.

#include "rules.h"
#include "tenon/factories.h"

namespace tenon::onnx {
namespace {

struct Projection {
  Wire input;
  Wire weight;  // [in, gates * hidden]
  Wire bias;
};

// ONNX's operators project their inputs themselves. So this undoes the translation of the `linear` that made
// the first argument, or else projects by the identity.
Projection projection_of(Graph& g, const Step& s) {
  const Node* node = &g.nodes[s[0].node];
  Wire bias;
  if (node->origin == "linear" && node->type == "Add") {
    bias = node->inputs[1];
    node = &g.nodes[node->inputs[0].node];
  }
  if (node->origin == "linear" && node->type == "MatMul") return {node->inputs[0], node->inputs[1], bias};
  return {s[0], g.constant(eye(s.tensor(0).size(2))), {}};
}

// The weights are rearranged by nodes, which a runtime folds, so that the file holds them as the module does.
Wires recurrent_steps(Graph& g, const Step& s) {
  const bool is_lstm = static_cast<bool>(s[2]);
  const int64_t hidden = s.tensor(1).size(1);
  // Tenon's order is input, forget, cell, output, or reset, update, candidate.
  const DimVector gate_order = is_lstm ? DimVector{0, 3, 1, 2} : DimVector{1, 0, 2};
  const int64_t gates = std::ssize(gate_order);
  const auto by_gate = [&](Wire rows, IntArrayRef sizes) {
    if (!rows) return g.full(sizes, 0, kFloat32);
    return g.reshape(g.gather(g.reshape(g.cast(rows, kFloat32), {gates, -1}), 0, g.integers(gate_order)),
                     sizes);
  };
  const auto state = [&](Wire x) { return x ? g.add("Unsqueeze", {g.cast(x, kFloat32), g.integers(0)}) : x; };
  const Projection projection = projection_of(g, s);
  const Wire input_weight = by_gate(g.transpose(projection.weight, {1, 0}), {1, gates * hidden, -1});
  const Wire biases =
      g.concat({by_gate(projection.bias, {1, gates * hidden}), by_gate(s[4], {1, gates * hidden})}, 1);
  const Wire steps =
      g.add(is_lstm ? "LSTM" : "GRU",
            {g.cast(projection.input, kFloat32), input_weight, by_gate(s[3], {1, gates * hidden, hidden}),
             biases, Wire(), state(s[1]), state(s[2])},
            {{"hidden_size", hidden}, {"direction", s.arguments[5].toBool() ? "reverse" : "forward"}});
  const Wire outputs = g.add("Squeeze", {steps, g.integers(1)});
  if (!is_lstm) {
    g.nodes[steps.node].attributes.push_back({"linear_before_reset", 1});
    return {outputs};
  }
  g.nodes[steps.node].outputs = 3;
  return {outputs, g.add("Squeeze", {Wire{steps.node, 2, kFloat32}, g.integers(0)})};
}

}  // namespace

void add_recurrent_rule(Rules& rules) {
  rules["recurrent_steps"] = {recurrent_steps, [](ArrayRef<Value> arguments) {
                                if (!is_plain_layer(arguments) || arguments[6].toBool()) return false;
                                // ONNX has no LSTM whose h is projected to another size than its c.
                                const Tensor& c = arguments[2].toTensor();
                                return !c.defined() || c.sizes() == arguments[1].toTensor().sizes();
                              }};
}

}  // namespace tenon::onnx
