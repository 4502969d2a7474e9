#include <algorithm>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph.h"
#include "tenon/autograd.h"

namespace tenon {
namespace {

using detail::AutogradState;
using detail::edge_of;
using detail::state_of;

detail::Ref<detail::Node> make_leaf_node(const Tensor& tensor, detail::Observers observers) {
  auto node = detail::Ref<detail::Node>::make("leaf");
  node->add_output(tensor);
  node->observe() = std::move(observers);
  return node;
}

detail::GradSink& sink_of(const Tensor& tensor) {
  AutogradState& state = state_of(tensor);
  if (!state.sink) {
    state.sink = detail::Ref<detail::GradSink>::make();
    state.sink->take_layout_of(tensor);
  }
  return *state.sink;
}

void forget_base(AutogradState& state) {
  state.base.reset();
  state.follows_base = false;
  state.one_of_several = false;
}

}  // namespace

bool Tensor::requires_grad() const { return static_cast<bool>(edge_of(*this)); }

bool Tensor::is_leaf() const { return !edge_of(*this) || edge_of(*this).node->is_leaf(); }

std::shared_ptr<autograd::Node> Tensor::grad_fn() const {
  return is_leaf() ? nullptr : std::make_shared<autograd::Node>(std::string(edge_of(*this).node->name));
}

const Tensor& Tensor::requires_grad_(bool on) const {
  TENON_CHECK(defined(), "requires_grad_: the tensor is undefined");
  if (on == requires_grad()) return *this;
  TENON_CHECK(is_leaf(),
              "requires_grad_: only a leaf tensor can stop requiring grad, and this tensor is the result of "
              "an operator; use detach() instead");
  TENON_CHECK(is_floating_point(), "requires_grad_: only floating-point tensors have gradients, not {}",
              dtype());
  AutogradState& state = state_of(*this);
  sink_of(*this).open = on;
  if (!on) {
    state.edge = {};
    return *this;
  }
  if (!state.leaf) state.leaf = make_leaf_node(*this, {{}, {{0, state.sink}}});
  state.edge = {state.leaf, 0};
  // A leaf is the root of its own views, and those made earlier now lead to it. See Note [Views].
  forget_base(state);
  ++state.epoch;
  return *this;
}

const Tensor& Tensor::set_requires_grad(bool on) const { return requires_grad_(on); }

const Tensor& Tensor::grad() const {
  static const auto* const undefined = new Tensor;
  const detail::Ref<AutogradState>& state = impl().autograd;
  return state && state->sink ? state->sink->grad : *undefined;
}

Tensor& Tensor::mutable_grad() const { return sink_of(*this).grad; }

void Tensor::retain_grad() const {
  const detail::Edge& edge = edge_of(*this);
  TENON_CHECK(edge, "retain_grad: the tensor does not require grad");
  if (!std::exchange(sink_of(*this).open, true)) {
    edge.node->observe().sinks.push_back({edge.output, state_of(*this).sink});
  }
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      std::optional<TensorList> inputs) const {
  TENON_CHECK(!inputs || !inputs->empty(), "backward: the list of inputs is empty");
  autograd::backward({*this}, {gradient}, retain_graph, create_graph, inputs.value_or(TensorList()).vec());
}

void Tensor::backward(std::nullopt_t /*gradient*/, std::optional<bool> retain_graph, bool create_graph,
                      std::optional<TensorList> inputs) const {
  backward(Tensor(), retain_graph, create_graph, inputs);
}

unsigned Tensor::add_hook(std::function<Tensor(const Tensor&)> hook) const {
  const detail::Edge& edge = edge_of(*this);
  TENON_CHECK(edge, "register_hook: the tensor does not require grad");
  TENON_CHECK(!detail::is_placeholder(*this),
              "register_hook: a backward pass outside vmap could not run a hook on one example; use an "
              "autograd::Function");
  // Unique in the process, since a tensor's hooks are spread over the nodes that it has had.
  static std::atomic<unsigned> next_id = 0;
  const unsigned id = next_id++;
  edge.node->observe().hooks.push_back({edge.output, id, std::make_shared<decltype(hook)>(std::move(hook))});
  return id;
}

void Tensor::remove_hook(unsigned id) const {
  const detail::Edge& edge = edge_of(*this);
  const auto matches = [&](const auto& hook) { return hook.id == id && hook.output == edge.output; };
  const bool removed = edge && std::erase_if(edge.node->observe().hooks, matches) > 0;
  TENON_CHECK(removed,
              "remove_hook: the tensor has no hook with the id {}, or has been changed in place since that "
              "hook was added",
              id);
}

Tensor Tensor::detach() const {
  Tensor result = detail::alias(*this);
  result.impl().is_detached = static_cast<bool>(impl().storage->shadows);
  return result;
}

Tensor Tensor::data() const { return detach(); }

Tensor& Tensor::detach_() const {
  impl().is_detached = static_cast<bool>(impl().storage->shadows);
  if (!impl().autograd) return self();
  TENON_CHECK(!state_of(*this).base.defined(), "detach_: a view cannot be detached in place; use detach()");
  if (is_leaf()) {
    requires_grad_(false);
  } else {
    detail::set_history(*this, {});
  }
  return self();
}

void Tensor::set_data(const Tensor& values) const {
  TENON_CHECK(!impl().storage->shadows && !values.impl().storage->shadows,
              "set_data: vmap and jvp cannot follow this change; use copy_ instead");
  TENON_CHECK(!requires_grad() || values.is_floating_point(),
              "set_data: a tensor that requires grad must stay floating point, but the new data is {}",
              values.dtype());
  TENON_CHECK(is_leaf(),
              "set_data: only a leaf tensor can have its data replaced, and this tensor is the result of an "
              "operator; use copy_ instead");
  detail::TensorImpl& target = impl();
  const detail::TensorImpl& source = values.impl();
  target.storage = source.storage;
  target.layout = source.layout;
  target.dtype = source.dtype;
  target.numel = source.numel;
  target.is_contiguous = source.is_contiguous;
  if (!target.autograd) return;
  AutogradState& state = *target.autograd;
  forget_base(state);
  if (state.sink) state.sink->take_layout_of(*this);
  if (!state.leaf) return;
  // Older graphs may be converted to a new dtype or device, but keep the old node if the shape has changed.
  if (sizes() != state.leaf->outputs[0].sizes) state.leaf = make_leaf_node(*this, state.leaf->observe());
  state.leaf->outputs[0] = detail::OutputInfo::of(*this);
  if (state.edge) state.edge = {state.leaf, 0};
}

}  // namespace tenon
