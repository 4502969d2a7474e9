#include "graph.h"

#include <unordered_set>

#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph_ops.h"
#include "tenon/grad_mode.h"
#include "view_history.h"

namespace tenon::detail {
namespace {

constinit thread_local uint64_t next_sequence = 0;
constinit thread_local Node* doomed_nodes = nullptr;
constinit thread_local bool destroying_nodes = false;

bool is_only_user(const Tensor& gradient) {
  const TensorImpl& impl = gradient.impl();
  if (impl.use_count() != 1 || (impl.storage->is_borrowed() && !is_placeholder(gradient))) return false;
  if (!covers_storage(gradient)) return false;
  // A view of a temporary keeps that temporary alive, and is still its memory's only user.
  const bool owns_base =
      impl.autograd && impl.autograd->base.defined() && impl.autograd->base.impl().use_count() == 1;
  return impl.storage->use_count() == (owns_base ? 2 : 1);
}

}  // namespace

std::string to_string(const OutputInfo& info) {
  return message("{} {} on {}", {info.dtype, info.sizes, info.device});
}

Node::Node(std::string_view name) : name(name), sequence(next_sequence++) {}

Observers& Node::observe() {
  if (!observers) observers = std::make_unique<Observers>();
  return *observers;
}

void Node::add_output(const Tensor& output) {
  outputs.push_result_of([&] { return output.defined() ? OutputInfo::of(output) : OutputInfo(); });
}

// A node that dies while another is being destroyed waits in a list, so a long chain takes no stack.
void Node::destroy() noexcept {
  next_to_destroy_ = std::exchange(doomed_nodes, this);
  if (std::exchange(destroying_nodes, true)) return;
  while (doomed_nodes != nullptr) delete std::exchange(doomed_nodes, doomed_nodes->next_to_destroy_);
  destroying_nodes = false;
}

void GradSink::take_layout_of(const Tensor& tensor) {
  sizes = tensor.sizes();
  strides = dense_strides_like(tensor);
}

AutogradState::~AutogradState() {
  if (!sink) return;
  // A grad() made with create_graph owns the graph that owns this sink; dropping it breaks the cycle.
  Tensor dropped;
  const std::lock_guard lock(sink->mutex);
  sink->open = false;
  dropped = std::move(sink->grad);
}

AutogradState& state_of(const Tensor& tensor) {
  Ref<AutogradState>& state = tensor.impl().autograd;
  if (!state) state = Ref<AutogradState>::make();
  return *state;
}

const Edge& edge_of(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.impl().autograd) {
    static const auto* const none = new Edge;
    return *none;
  }
  const AutogradState& state = *tensor.impl().autograd;
  if (state.follows_base) refresh_view(tensor);
  return state.edge;
}

void set_history(const Tensor& tensor, Edge edge) {
  AutogradState& state = state_of(tensor);
  if (state.sink && state.sink->open && state.edge) {
    std::erase_if(state.edge.node->observe().sinks,
                  [&](const Observers::Sink& entry) { return entry.sink.get() == state.sink.get(); });
    if (edge) edge.node->observe().sinks.push_back({edge.output, state.sink});
    state.sink->open = static_cast<bool>(edge);
  }
  state.edge = std::move(edge);
}

Ref<Node> pass_gradient_through(std::string_view name, const Tensor& tensor, Edge input) {
  auto node = Ref<Node>::make(name);
  node->inputs.push_back(std::move(input));
  node->add_output(tensor);
  node->backward = [](BackwardPass& pass) { pass.set(0, pass.grad()); };
  set_history(tensor, {node, 0});
  return node;
}

bool has_other_leaves(const Tensor& output, TensorList leaves) {
  std::unordered_set<const Node*> seen;
  for (const Tensor& leaf : leaves) {
    if (leaf.is_leaf()) seen.insert(edge_of(leaf).node.get());
  }
  std::vector<const Node*> pending = {edge_of(output).node.get()};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->is_leaf()) return true;
    for (const Edge& input : node->inputs) pending.push_back(input.node.get());
  }
  return false;
}

// A transform would answer a write in place with a copy, and cannot follow one below the operators.
bool is_exclusively_owned(const Tensor& gradient) {
  return !GradMode::is_enabled() && !gradient.impl().storage->shadows && is_only_user(gradient);
}

bool can_add_in_place(const Tensor& gradient) {
  const Ref<AutogradState>& state = gradient.impl().autograd;
  // A recorded write to a view or to a leaf may be refused.
  if (GradMode::is_enabled() && state && (state->base.defined() || state->leaf)) return false;
  return is_only_user(gradient);
}

void accumulate(GradSink& sink, const Tensor& gradient) {
  const std::lock_guard lock(sink.mutex);
  if (!sink.open) return;
  TENON_CHECK(!is_placeholder(gradient),
              "inside vmap, each example has a gradient of its own, which grad() cannot hold; use func::grad "
              "or func::per_sample_grads");
  TENON_CHECK(gradient.sizes() == sink.sizes,
              "set_data changed a tensor from shape {} to {} after the forward pass", gradient.sizes(),
              sink.sizes);
  if (!sink.grad.defined()) {
    if (is_exclusively_owned(gradient) && same_strides(gradient.sizes(), gradient.strides(), sink.strides)) {
      sink.grad = alias(gradient, gradient.sizes(), sink.strides, 0);
    } else {
      sink.grad = allocate_strided(gradient.sizes(), sink.strides, gradient.dtype(), gradient.device());
      graph_ops.copy(sink.grad, gradient);
    }
    return;
  }
  TENON_CHECK(sink.grad.sizes() == gradient.sizes() && sink.grad.dtype() == gradient.dtype(),
              "grad() must have the dtype and shape of its tensor, but grad() was set to {} of shape {} and "
              "the tensor is {} of shape {}",
              sink.grad.dtype(), sink.grad.sizes(), gradient.dtype(), gradient.sizes());
  if (GradMode::is_enabled()) {
    sink.grad = graph_ops.add(sink.grad, gradient);
  } else {
    graph_ops.add_in_place(sink.grad, gradient);
  }
}

}  // namespace tenon::detail
