#include "view_history.h"

#include "autograd/src/call/watcher.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph_ops.h"

namespace tenon::detail {
namespace {

uint32_t epoch_of(const Tensor& base) { return base.impl().autograd ? base.impl().autograd->epoch : 0; }

// Undefined for a tensor that is no view, or whose base has since moved to other memory.
Tensor base_of(const Tensor& tensor) {
  const Ref<AutogradState>& state = tensor.impl().autograd;
  return state && state->base.defined() && state->base.is_alias_of(tensor) ? state->base : Tensor();
}

bool follows_base(const Tensor& tensor) {
  return !base_of(tensor).defined() || state_of(tensor).follows_base;
}

// The node of a base after a write through `view`. Input 0 is the base before, input 1 the written values.
Ref<Node> view_write_node(const Tensor& base, const Tensor& view, Edge written) {
  Layout region = view.impl().layout;
  region.offset -= base.storage_offset();
  auto node = Ref<Node>::make("write through a view");
  node->inputs = {edge_of(base), std::move(written)};
  node->add_output(base);
  node->backward = [region, strides = base.impl().layout.strides](BackwardPass& pass) {
    const Tensor& grad = pass.grad();
    const auto clear_region = [&](const Tensor& whole) {
      const Tensor zero = allocate({}, grad.dtype(), grad.device());
      fill_elements(zero, 0);
      graph_ops.copy(graph_ops.as_strided(whole, region), zero);
    };
    const bool usable = grad.storage_offset() == 0 && same_strides(grad.sizes(), grad.strides(), strides);
    // So that each write of a loop over out[i] costs its own elements, and not those of the base.
    if (usable && pass.needs(0) && pass.owns_grad()) {
      if (pass.needs(1)) pass.set(1, copy_of(graph_ops.as_strided(grad, region)));
      clear_region(grad);
      return pass.set(0, grad);
    }
    const auto laid_out_as_base = [&] {
      Tensor copy = allocate_strided(grad.sizes(), strides, grad.dtype(), grad.device());
      // as_strided can reach into the gaps of a base, where no gradient arrives.
      if (!is_dense(copy)) fill_elements(alias(copy, {checked_extent(grad.sizes(), strides)}, {1}, 0), 0);
      graph_ops.copy(copy, grad);
      return copy;
    };
    if (pass.needs(1)) pass.set(1, graph_ops.as_strided(usable ? grad : laid_out_as_base(), region));
    if (pass.needs(0)) {
      Tensor rest = laid_out_as_base();
      clear_region(rest);
      pass.set(0, std::move(rest));
    }
  };
  return node;
}

}  // namespace

void track_view(const Tensor& view, const Tensor& input, bool grad_enabled, bool one_of_several) {
  AutogradState& state = state_of(view);
  state.base = base_of(input);
  if (!state.base.defined()) state.base = input;
  state.base_epoch = epoch_of(state.base);
  state.follows_base = grad_enabled && follows_base(input);
  state.one_of_several = one_of_several || (input.impl().autograd && state_of(input).one_of_several);
}

void check_recordable_read(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.impl().autograd) return;
  const AutogradState& state = *tensor.impl().autograd;
  TENON_CHECK(
      state.follows_base || !state.base.defined() || state.base_epoch == epoch_of(state.base) ||
          state.base.is_leaf(),
      "a view that was made under NoGradGuard is used after a recorded write to its base, that is, an "
      "in-place change that autograd tracks; make the view outside the guard, or detach() the view");
}

void refresh_view(const Tensor& view) {
  const AutogradState& state = state_of(view);
  if (state.base_epoch != epoch_of(state.base)) link_view_to_base(view);
}

void link_view_to_base(const Tensor& view) {
  if (!base_of(view).defined()) return;
  AutogradState& state = state_of(view);
  state.base_epoch = epoch_of(state.base);
  Edge edge;
  if (edge_of(state.base)) {
    edge.node = Ref<Node>::make("as_strided");
    edge.node->inputs.push_back(edge_of(state.base));
    edge.node->add_output(view);
    edge.node->backward = [base = state.base.impl().layout, region = view.impl().layout](BackwardPass& pass) {
      graph_ops.give_view_gradient(pass, base, region);
    };
  }
  set_history(view, std::move(edge));
}

void check_recordable_write(const Tensor& target, bool writes_differentiable_values) {
  const Tensor base = base_of(target);
  const Edge& root = edge_of(base.defined() ? base : target);
  TENON_CHECK(
      !root || !root.node->is_leaf(),
      "cannot write in place to {}a leaf that requires grad; write under NoGradGuard, or write to a clone",
      base.defined() ? "a view of " : "");
  if (!root && !writes_differentiable_values) return;
  TENON_CHECK(follows_base(target),
              "autograd cannot record an in-place write through a view that was made under NoGradGuard; make "
              "the view and the write both inside the guard or both outside");
  TENON_CHECK(!base.defined() || !state_of(target).one_of_several,
              "autograd cannot record an in-place write to one of the views from split, chunk or unbind; "
              "make the view with narrow or select instead");
  TENON_CHECK(!base.defined() || !may_overlap_itself(base.sizes(), base.strides()),
              "autograd cannot record an in-place write through a view of a tensor whose elements share "
              "memory, as after expand; clone that tensor first");
  for_each_watcher([&](Watcher& watcher) { watcher.before_recorded_write(target); });
}

void record_write(const Tensor& target, Edge edge) {
  const Tensor base = base_of(target);
  if (base.defined()) edge = {view_write_node(base, target, std::move(edge)), 0};
  const Tensor& root = base.defined() ? base : target;
  set_history(root, std::move(edge));
  ++state_of(root).epoch;
}

}  // namespace tenon::detail
