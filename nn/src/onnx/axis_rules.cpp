// The operators that work along dimensions: reductions, sorting, indexing, joining and padding.

#include <algorithm>

#include "core/src/tensor/layout.h"
#include "rules.h"

namespace tenon::onnx {
namespace {

// An argument with at least one dimension, since ONNX gives a number no axis.
Wire with_axis(Graph& g, const Step& s, size_t i, Dtype dtype) {
  const Wire x = g.cast(s[i], dtype);
  return s.tensor(i).dim() == 0 ? g.reshape(x, {1}) : x;
}
Wire numbers_of(Graph& g, const Step& s) { return with_axis(g, s, 0, computed(s[0].dtype)); }

Wires as_result(Graph& g, const Step& s, Wire y) { return {s.result.sizes.empty() ? g.reshape(y, {}) : y}; }

Wires reduction(Graph& g, const Step& s) {
  const Wire x = g.cast(s[0], computed(s.result.dtype));
  if (s.tensor(0).dim() == 0) return {x};
  // ONNX Runtime ignores negative axes when the input is empty.
  std::vector<int64_t> dims = s.integers(1);
  for (int64_t& dim : dims) dim = detail::wrap_dim(dim, s.tensor(0).dim());
  return {g.reduce(s.type, x, dims, s.arguments[2].toBool())};
}

Wires position_of_extreme(Graph& g, const Step& s) {
  const int64_t dim = detail::wrap_dim(s.integer(1), s.tensor(0).dim());
  return as_result(g, s, g.add(s.type, kInt64, {numbers_of(g, s)}, {{"axis", dim}}));
}

Wires softmax(Graph& g, const Step& s) {
  return as_result(g, s, g.add(s.type, {numbers_of(g, s)}, {{"axis", s.integer(1)}}));
}

Wires running_sum(Graph& g, const Step& s) {
  return as_result(g, s,
                   g.add("CumSum", {with_axis(g, s, 0, computed(s.result.dtype)), g.number(s.integer(1))}));
}

// Like a stable sort, TopK puts the lower index first among equal values.
Wires sorted_indices(Graph& g, const Step& s) {
  if (s.integer(1) == 0) return {g.full(s.result.sizes, 0, kInt64)};
  const Wire values = g.add("TopK", {numbers_of(g, s), g.integers(s.integer(1))},
                            {{"axis", s.integer(2)}, {"largest", s.integer(3)}});
  g.nodes[values.node].outputs = 2;
  return as_result(g, s, {values.node, 1, kInt64});
}

// An empty index may have any dtype and any shape, even one that ONNX would not allow.
bool is_odd_empty_index(const Tensor& index, const Tensor& self) {
  return index.numel() == 0 &&
         (index.is_floating_point() || !std::ranges::equal(index.sizes(), self.sizes(), std::less_equal()));
}

Wires gather_elements(Graph& g, const Step& s) {
  if (is_odd_empty_index(s.tensor(2), s.tensor(0))) return {g.full(s.result.sizes, 0, s[0].dtype)};
  return as_result(g, s,
                   g.add("GatherElements", {with_axis(g, s, 0, s[0].dtype), with_axis(g, s, 2, s[2].dtype)},
                         {{"axis", s.integer(1)}}));
}

// The rule's `type` is the reduction.
Wires scatter_elements(Graph& g, const Step& s) {
  const Tensor& index = s.tensor(2);
  if (is_odd_empty_index(index, s.tensor(0))) return {s[0]};
  const Wire x = numbers_of(g, s);
  // The source may be larger than the index.
  const DimVector sizes = index.dim() == 0 ? DimVector{1} : DimVector(index.sizes());
  Wire source = with_axis(g, s, 3, x.dtype);
  source = g.idle_if(index.sizes() == s.tensor(3).sizes(),
                     g.add("Slice", {source, g.integers(DimVector(sizes.size(), 0)), g.integers(sizes)}));
  return as_result(g, s,
                   g.add("ScatterElements", {x, with_axis(g, s, 2, s[2].dtype), source},
                         {{"axis", s.integer(1)}, {"reduction", s.type}}));
}

Wires select_by_index(Graph& g, const Step& s) {
  return as_result(g, s,
                   g.gather(with_axis(g, s, 0, s[0].dtype), s.integer(1), with_axis(g, s, 2, s[2].dtype)));
}

Wires concatenation(Graph& g, const Step& s) {
  const std::vector<Tensor> tensors = s.arguments[0].toTensorVector();
  Wires parts;
  for (size_t i = 0; i < tensors.size(); ++i) {
    // A tensor of shape [0] may join tensors of any shape.
    if (tensors[i].sizes().size() == s.result.sizes.size())
      parts.push_back(g.cast(s.wires[0][i], held(s.result.dtype)));
  }
  return {g.concat(parts, detail::wrap_dim(s.integer(1), std::ssize(s.result.sizes)))};
}

Wires flip(Graph& g, const Step& s) {
  Wire x = s[0];
  if (s.tensor(0).dim() == 0) return {x};
  for (const int64_t dim : s.integers(1)) x = g.slice(x, dim, -1, INT64_MIN, -1);
  return {x};
}

Wires padding(Graph& g, const Step& s) {
  const std::vector<int64_t> pairs = s.integers(1);
  const size_t rank = s.result.sizes.size();
  DimVector pads(2 * rank, 0);  // what comes before each dimension, and then what comes after each
  for (size_t i = 0; i < pairs.size(); ++i) pads[i % 2 * rank + rank - 1 - i / 2] = pairs[i];
  const Wire x = numbers_of(g, s);
  return {g.add("Pad",
                {x, g.integers(pads), g.cast(g.number(s.arguments[2].toScalar(), s.result.dtype), x.dtype)})};
}

}  // namespace

void add_axis_rules(Rules& rules) {
  rules["sum"] = {reduction, nullptr, "ReduceSum"};
  rules["amax"] = {reduction, nullptr, "ReduceMax"};
  rules["amin"] = {reduction, nullptr, "ReduceMin"};
  rules["prod"] = {reduction, is_real, "ReduceProd"};
  // ONNX does not define the mean of nothing.
  rules["mean"] = {reduction, [](ArrayRef<Value> arguments) { return arguments[0].toTensor().numel() > 0; },
                   "ReduceMean"};
  rules["argmax"] = {position_of_extreme, nullptr, "ArgMax"};
  rules["argmin"] = {position_of_extreme, nullptr, "ArgMin"};
  rules["softmax"] = {softmax, nullptr, "Softmax"};
  rules["log_softmax"] = {softmax, nullptr, "LogSoftmax"};
  rules["cumsum"] = {running_sum};
  rules["sorted_indices"] = {sorted_indices};
  rules["gather"] = {gather_elements};
  rules["scatter"] = {scatter_elements, nullptr, "none"};
  rules["scatter_add"] = {scatter_elements, nullptr, "add"};
  rules["index_select"] = {select_by_index};
  rules["cat"] = {concatenation};
  rules["flip"] = {flip};
  rules["constant_pad_nd"] = {padding, [](ArrayRef<Value> arguments) {
                                const std::vector<int64_t> pads = arguments[1].toIntVector();
                                return !pads.empty() && std::ranges::min(pads) >= 0;
                              }};
}

}  // namespace tenon::onnx
