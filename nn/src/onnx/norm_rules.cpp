// The normalisation layers. Group norm is traced as its reference, which is a layer norm.

#include <numeric>

#include "rules.h"

namespace tenon::onnx {
namespace {

Wire widened(Graph& g, const Step& s, size_t i) { return g.cast(s[i], computed(s[0].dtype)); }

Wire or_filled(Graph& g, const Step& s, size_t i, IntArrayRef sizes, int value) {
  return s[i] ? widened(g, s, i) : g.full(sizes, value, computed(s[0].dtype));
}

Wire batch_norm(Graph& g, const Step& s, Wire mean, Wire variance, size_t weight) {
  const int64_t channels = s.tensor(0).size(1);
  return g.add("BatchNormalization",
               {widened(g, s, 0), or_filled(g, s, weight, channels, 1),
                or_filled(g, s, weight + 1, channels, 0), mean, variance},
               {{"epsilon", static_cast<float>(s.real(weight + 2))}});
}

// With the input's own statistics, as in instance norm.
Wires batch_norm_by_input(Graph& g, const Step& s) {
  const Wire x = widened(g, s, 0);
  DimVector dims = {0};
  for (int64_t d = 2; d < s.tensor(0).dim(); ++d) dims.push_back(d);
  const Wire kept_mean = g.reduce("ReduceMean", x, dims, true);
  const Wire centred = g.add("Sub", {x, kept_mean});
  const Wire mean = g.reshape(kept_mean, {-1});
  const Wire variance = g.reduce("ReduceMean", g.add("Mul", {centred, centred}), dims, false);
  return {batch_norm(g, s, mean, variance, 1), mean, variance};
}

Wires layer_norm(Graph& g, const Step& s) {
  const int64_t axis = s.tensor(0).dim() - s.integer(1);
  return {g.add("LayerNormalization",
                {widened(g, s, 0), or_filled(g, s, 2, s.tensor(0).sizes().slice(axis), 1), widened(g, s, 3)},
                {{"axis", -s.integer(1)}, {"epsilon", static_cast<float>(s.real(4))}})};
}

Wires rms_norm(Graph& g, const Step& s) {
  DimVector dims(s.integer(1), 0);
  std::iota(dims.begin(), dims.end(), -s.integer(1));
  const Wire x = widened(g, s, 0);
  const Wire mean_square = g.reduce("ReduceMean", g.with("Pow", x, 2), dims, true);
  Wire y = g.add("Div", {x, g.add("Sqrt", {g.with("Add", mean_square, s.real(4))})});
  if (s[2]) y = g.add("Mul", {y, widened(g, s, 2)});
  return {s[3] ? g.add("Add", {y, widened(g, s, 3)}) : y};
}

}  // namespace

void add_norm_rules(Rules& rules) {
  rules["batch_norm_inference"] = {[](Graph& g, const Step& s) -> Wires {
                                     return {batch_norm(g, s, widened(g, s, 1), widened(g, s, 2), 3)};
                                   },
                                   is_plain_layer};
  rules["batch_norm_training"] = {batch_norm_by_input, is_plain_layer};
  rules["layer_norm"] = {layer_norm, is_plain_layer};
  rules["rms_norm"] = {rms_norm, is_plain_layer};
}

}  // namespace tenon::onnx
