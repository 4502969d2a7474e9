// Matrix products, attention, and the products and sums of a Mixture of Experts.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rules.h"

namespace tenon::onnx {
namespace {

// Products stay in float16, where a runtime has its fastest kernels.
Wire factor(Graph& g, Wire x) { return is_floating_point(x.dtype) ? x : g.cast(x, computed(x.dtype)); }

Wires product(Graph& g, const Step& s) { return {g.add("MatMul", {factor(g, s[0]), factor(g, s[1])})}; }

// ONNX Runtime's MatMul mishandles some empty operands that are broadcast, or are vectors.
bool has_elements(ArrayRef<Value> arguments) {
  return arguments[0].toTensor().numel() > 0 && arguments[1].toTensor().numel() > 0;
}

Wire gemm(Graph& g, Wire rows, Wire weight, Wire bias) {
  return g.add("Gemm", {rows, weight, bias}, {{"transB", 1}});
}

Wires linear(Graph& g, const Step& s) {
  if (s.tensor(0).dim() == 2 && is_floating_point(s[0].dtype)) return {gemm(g, s[0], s[1], s[2])};
  const Wire y = g.add("MatMul", {factor(g, s[0]), g.transpose(factor(g, s[1]), {1, 0})});
  return {s[2] ? g.add("Add", {y, factor(g, s[2])}) : y};
}

// The reference chooses its order of products by the sizes, so with more than two operands it would depend on
// the batch size.
bool needs_einsum(ArrayRef<Value> arguments) {
  const std::vector<Tensor> operands = arguments[1].toTensorVector();
  return !operands.empty() && std::ranges::all_of(operands, [](const Tensor& x) {
    return x.is_floating_point() && x.numel() > 0;
  });
}

Wires einsum(Graph& g, const Step& s) {
  Wires operands = s.wires[1];
  for (Wire& x : operands) x = g.cast(x, computed(s.result.dtype));
  return {g.add("Einsum", operands, {{"equation", s.arguments[0].toStringRef()}})};
}

Wires attention(Graph& g, const Step& s) {
  const Dtype dtype = computed(s[0].dtype);
  const Wire zero = g.number(0, dtype);
  const Wire never = g.number(-INFINITY, dtype);
  DimVector swapped(s.tensor(1).sizes().size(), 0);
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[swapped.size() - 2], swapped.back());
  Wire scores = g.with(
      "Mul", g.add("MatMul", {g.cast(s[0], dtype), g.transpose(g.cast(s[1], dtype), swapped)}), s.real(6));

  // The mask was expanded to every head, but the sum below broadcasts it anyway.
  Wire mask = s[3];
  while (mask && g.nodes[mask.node].type == "Expand" &&
         g.nodes[g.nodes[mask.node].inputs[0].node].type != kConstant)
    mask = g.nodes[mask.node].inputs[0];
  if (mask)
    scores = g.add("Add", {scores, mask.dtype == kBool ? g.where(mask, zero, never) : g.cast(mask, dtype)});
  if (s.arguments[5].toBool()) {
    const Wire queries = g.add("Unsqueeze", {g.range(s.tensor(0).size(-2)), g.integers(1)});
    scores =
        g.add("Add",
              {scores, g.where(g.add("Less", kBool, {queries, g.range(s.tensor(1).size(-2))}), never, zero)});
  }
  const Wire mixed = g.add("MatMul", {g.add("Softmax", {scores}), g.cast(s[2], dtype)});
  if (!mask) return {mixed};
  // A query that may see no key gives zeros, where Softmax gives NaN.
  return {g.where(g.with("Equal", g.reduce("ReduceMax", scores, {-1}, true), -INFINITY), zero, mixed)};
}

// Each expert multiplies only its own rows. The last one also takes those of dropped choices, which are
// zeros.
Wires grouped_linear(Graph& g, const Step& s) {
  const int64_t experts = s.tensor(1).size(0);
  const Wire offsets = s.attached ? s.attached : g.integers(s.integers(2));
  Wires groups;
  for (int64_t e = 0; e < experts; ++e) {
    const Wire end = e + 1 < experts ? g.slice(offsets, 0, e + 1, e + 2) : g.integers(INT64_MAX);
    const Wire rows = g.add("Slice", {s[0], g.slice(offsets, 0, e, e + 1), end});
    const Wire expert = g.number(e);
    groups.push_back(gemm(g, rows, g.gather(s[1], 0, expert), s[3] ? g.gather(s[3], 0, expert) : Wire()));
  }
  return {g.concat(groups, 0)};
}

// The reference scatters single elements, which is far slower than gathering whole rows.
Wires unpermute(Graph& g, const Step& s) {
  const Dtype dtype = computed(s[0].dtype);
  // A dropped slot has the row -1, which ONNX counts from the end.
  const Wire rows = g.concat({g.cast(s[0], dtype), g.full({1, s.tensor(0).size(1)}, 0, dtype)}, 0);
  Wire terms = g.gather(rows, 0, s[2]);
  if (s[3]) {
    const Wire probs = g.where(g.with("Less", s[2], 0), g.number(0, dtype), g.cast(s[3], dtype));
    terms = g.add("Mul", {terms, g.add("Unsqueeze", {probs, g.integers(2)})});
  }
  return {g.reduce("ReduceSum", terms, {1}, false)};
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules["bmm"] = {product};
  rules["mm"] = rules["matmul"] = {product, has_elements};
  rules["linear"] = {linear, has_elements};
  rules["einsum"] = {einsum, needs_einsum};
  rules["scaled_dot_product_attention"] = {attention, [](ArrayRef<Value> arguments) {
                                             return has_elements(arguments) && arguments[4].toDouble() == 0;
                                           }};
  rules["grouped_linear"] = {grouped_linear};
  rules["moe_unpermute"] = {unpermute};
}

}  // namespace tenon::onnx
