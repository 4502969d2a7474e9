#include "graph.h"

#include <algorithm>

#include "core/src/tensor/raw_tensor.h"
#include "tenon/factories.h"

namespace tenon::onnx {

int64_t onnx_type(Dtype dtype) {
  constexpr int8_t kTypes[detail::kDtypeCount] = {9, 2, 3, 5, 6, 7, 10, 16, 1, 11};
  return kTypes[static_cast<int>(dtype)];
}

std::string_view bytes_of(const Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  return {detail::host_bytes(tensor), static_cast<size_t>(tensor.numel() * tensor.element_size())};
}

bool is_same_weight(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && a.sizes() == b.sizes() && a.strides() == b.strides() &&
         a.storage_offset() == b.storage_offset();
}

Wire Graph::add(Node node, Dtype dtype) {
  if (node.origin.empty()) node.origin = origin;
  nodes.push_back(std::move(node));
  return {.node = static_cast<int32_t>(nodes.size() - 1), .dtype = dtype};
}

Wire Graph::add(std::string_view type, ArrayRef<Wire> operands, Attributes attributes) {
  return add(type, operands[0].dtype, operands, attributes);
}

Wire Graph::add(std::string_view type, Dtype dtype, ArrayRef<Wire> operands, Attributes attributes) {
  Node node{.type = type, .inputs = operands.vec(), .attributes = attributes};
  while (!node.inputs.back()) node.inputs.pop_back();
  return add(std::move(node), dtype);
}

Wire Graph::idle_if(bool is_idle, Wire wire) {
  nodes[wire.node].is_idle = is_idle;
  return wire;
}

Wire Graph::constant(const Tensor& tensor) {
  return add({.type = kConstant, .value = detail::contiguous_on_host(tensor, tensor.dtype())},
             tensor.dtype());
}

Wire Graph::number(const Scalar& value, Dtype dtype) {
  return constant(scalar_tensor(value, value.type()).to(dtype));
}

Wire Graph::integers(IntArrayRef values) { return constant(tensor(values.vec(), kInt64)); }

Wire Graph::full(IntArrayRef sizes, const Scalar& value, Dtype dtype) {
  return sizes.empty() ? number(value, dtype) : expand(number(value, dtype), {}, sizes);
}

Wire Graph::range(int64_t count) { return add("Range", {number(0), number(count), number(1)}); }

Wire Graph::with(std::string_view type, Wire x, const Scalar& value) {
  const bool compares = type == "Equal" || type == "Less";
  const Wire result = add(type, compares ? kBool : x.dtype, {x, number(value, x.dtype)});
  return idle_if((type == "Mul" && value.toDouble() == 1) || (type == "Add" && value.toDouble() == 0),
                 result);
}

Wire Graph::where(Wire condition, Wire a, Wire b) { return add("Where", a.dtype, {condition, a, b}); }

Wire Graph::cast(Wire x, Dtype dtype) {
  if (!x || x.dtype == dtype) return x;
  const Node& source = nodes[x.node];
  if (source.type == kConstant && source.value.dim() == 0) return constant(source.value.to(dtype));
  return add("Cast", dtype, {x}, {{"to", onnx_type(dtype)}});
}

Wire Graph::reshape(Wire x, IntArrayRef sizes) {
  // Without allowzero, a size of 0 would stand for the input's size.
  if (std::ranges::count(sizes, 0) > 0) return add("Reshape", {x, integers(sizes)}, {{"allowzero", 1}});
  return add("Reshape", {x, integers(sizes)});
}

Wire Graph::expand(Wire x, IntArrayRef from, IntArrayRef to) {
  return idle_if(from == to, add("Expand", {x, integers(to)}));
}

Wire Graph::transpose(Wire x, IntArrayRef order) {
  return std::ranges::is_sorted(order) ? x : add("Transpose", {x}, {{"perm", order.vec()}});
}

Wire Graph::slice(Wire x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  return add("Slice", {x, integers(start), integers(end), integers(dim), integers(step)});
}

Wire Graph::gather(Wire x, int64_t dim, Wire index) { return add("Gather", {x, index}, {{"axis", dim}}); }

Wire Graph::concat(ArrayRef<Wire> parts, int64_t dim) { return add("Concat", parts, {{"axis", dim}}); }

Wire Graph::reduce(std::string_view type, Wire x, IntArrayRef dims, bool keepdim) {
  return add(type, {x, dims.empty() ? Wire() : integers(dims)}, {{"keepdims", keepdim ? 1 : 0}});
}

void Graph::prune() {
  std::vector<bool> needed(nodes.size());
  for (const Port& port : inputs) needed[port.wire.node] = true;
  for (const Port& port : outputs) needed[port.wire.node] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const Wire input : nodes[i].inputs) {
      if (input && needed[i]) needed[input.node] = true;
    }
  }
  std::vector<int32_t> places(nodes.size());
  std::deque<Node> kept;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!needed[i]) continue;
    places[i] = static_cast<int32_t>(kept.size());
    for (Wire& input : kept.emplace_back(std::move(nodes[i])).inputs) {
      if (input) input.node = places[input.node];
    }
  }
  for (Port& port : inputs) port.wire.node = places[port.wire.node];
  for (Port& port : outputs) port.wire.node = places[port.wire.node];
  nodes = std::move(kept);
}

}  // namespace tenon::onnx
