// The wrapper around dispatch that records the graph.

#include <algorithm>

#include "autocasting.h"
#include "autograd/src/graph/graph.h"
#include "autograd/src/graph/graph_ops.h"
#include "autograd/src/graph/view_history.h"
#include "core/src/dispatch/dispatch.h"
#include "core/src/profiler/profile_log.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/detail/typed_call.h"
#include "tenon/grad_mode.h"
#include "transform.h"
#include "watcher.h"

namespace tenon {
namespace {

constinit thread_local bool grad_enabled = true;

}  // namespace

bool GradMode::is_enabled() { return grad_enabled; }
void GradMode::set_enabled(bool enabled) { grad_enabled = enabled; }

namespace detail {

/// The node of one call: begun before the kernel runs, and finished with its outputs.
class Recording {
 public:
  Recording(const OperatorRecord& op, const Call& call, const Tensor* overwritten)
      : node_(Ref<Node>::make(op.label)), recorder_(*node_, overwritten) {
    TENON_CHECK(op.gradient,
                "an input requires grad, but the operator declares neither a gradient nor "
                "kNotDifferentiable; add one of them to its declaration, or detach() the input");
    for (const Call::Input& input : call.inputs) node_->inputs.push_back(edge_of(*input.tensor));
    const NoGradGuard no_grad;
    node_->backward = call.apply_gradient_rule(op.gradient, recorder_);
    TENON_CHECK(node_->backward,
                "the operator's gradient rule must return a backward function, but returned an empty one");
  }

  /// Null if that output takes no gradient.
  Edge edge_for(const Tensor& output, size_t index) const {
    const auto& constants = recorder_.constant_outputs_;
    const bool constant = !output.defined() || !output.is_floating_point() ||
                          std::find(constants.begin(), constants.end(), index) != constants.end();
    return constant ? Edge() : Edge{node_, static_cast<uint32_t>(index)};
  }

  void finish(TensorList outputs) {
    for (const Tensor& output : outputs) node_->add_output(output);
    for (SavedTensor& saved : node_->saved) {
      if (saved.own_output < 0) continue;
      const Tensor& output = outputs.at(saved.own_output);
      saved.value = alias(output);
      saved.version = output.impl().storage->version();
      if (!edge_for(output, saved.own_output)) saved.own_output = -1;
    }
  }

  /// Comes after the outputs have their history, since a pack hook may throw.
  void announce() const { detail::announce(node_); }

 private:
  Ref<Node> node_;
  Recorder recorder_;
};

namespace {

bool any_input_requires_grad(const Call& call) {
  bool found = false;
  for (const Call::Input& input : call.inputs) {
    if (edge_of(*input.tensor)) {
      found = true;
    } else {
      check_recordable_read(*input.tensor);
    }
  }
  return found;
}

// An output's layout, and whether its memory is its own, must not depend on whether a gradient was wanted.
void lay_out_as_specified(Outputs& outputs, const Specs& specs, const Call& call) {
  for (size_t i = 0; i < std::min(outputs.size(), specs.size()); ++i) {
    const TensorSpec& spec = specs[i];
    if (!outputs[i].defined() || outputs[i].sizes() != spec.sizes) continue;
    const DimVector strides = strides_of(spec);
    if (same_strides(spec.sizes, outputs[i].strides(), strides) && !aliases_an_input(outputs[i], call))
      continue;
    Tensor copy = allocate_strided(spec.sizes, strides, outputs[i].dtype(), outputs[i].device());
    graph_ops.copy(copy, outputs[i]);
    outputs[i] = std::move(copy);
  }
}

// An operator that writes to its arguments is not recorded, so no gradient may depend on the write.
void check_written_arguments(const OperatorRecord& op, const Call& call) {
  for (const Call::Input& input : call.inputs) {
    TENON_CHECK(
        !is_written(op, input) || !edge_of(*input.tensor),
        "the operator writes in place to '{}', which requires grad; call the operator under NoGradGuard",
        op.arguments[input.argument]);
  }
}

constexpr auto kRunKernel = [](const Dispatch& dispatch, Outputs& outputs) {
  const NoGradGuard no_grad;
  dispatch.run(outputs);
};

constexpr auto kRunKernelInPlace = [](const Dispatch& dispatch) {
  const NoGradGuard no_grad;
  dispatch.run_in_place();
};

template <class Compute = decltype(kRunKernel)>
[[gnu::always_inline]] inline void run(const OperatorRecord& record, const Call& call, Outputs& outputs,
                                       const Compute& compute = {}) {
  const Dispatch dispatch(record, call);
  const bool differentiated = grad_enabled && any_input_requires_grad(call);
  if (differentiated && record.written_arguments != 0) check_written_arguments(record, call);
  if (!record.shape || (differentiated && record.gradient_kind == GradientKind::ThroughReference)) {
    profile_reference();
    call.apply_reference(record.reference, outputs);
    if (!record.traits.view) lay_out_as_specified(outputs, dispatch.specs(), call);
    return;
  }

  std::optional<Recording> recording;
  if (differentiated && record.gradient_kind != GradientKind::NotDifferentiable) {
    recording.emplace(record, call, nullptr);
  }
  compute(dispatch, outputs);
  if (record.traits.view) {
    for (const Tensor& view : outputs) {
      track_view(view, *call.inputs[0].tensor, grad_enabled, outputs.size() > 1);
    }
  }
  if (!recording) return;
  recording->finish(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (Edge edge = recording->edge_for(outputs[i], i)) state_of(outputs[i]).edge = std::move(edge);
  }
  recording->announce();
}

template <class Write = decltype(kRunKernelInPlace)>
[[gnu::always_inline]] inline bool run_in_place(const OperatorRecord& record, const Call& call,
                                                const Write& write = {}) {
  const Dispatch dispatch(record, call);
  if (!record.shape || record.traits.view) return false;
  dispatch.check_writable_in_place();
  const Tensor& target = *call.inputs[0].tensor;
  const bool differentiated = grad_enabled && target.is_floating_point() && any_input_requires_grad(call);
  if (grad_enabled) check_recordable_write(target, differentiated);
  if (differentiated) link_view_to_base(target);
  if (differentiated && record.gradient_kind != GradientKind::Rule) return false;

  std::optional<Recording> recording;
  if (differentiated) recording.emplace(record, call, &target);
  write(dispatch);
  if (recording) {
    recording->finish(target);
    record_write(target, recording->edge_for(target, 0));
    recording->announce();
  }
  return true;
}

}  // namespace

bool run_call(const Operator& op, const Call& call, Outputs* outputs) {
  if (outputs == nullptr) return run_in_place(op.record(), call);
  run(op.record(), call, *outputs);
  return true;
}

void Transform::record(const Operator& op, const Call& call, Outputs& outputs, const Compute& compute) {
  run(op.record(), call, outputs, compute);
}

void Transform::record_in_place(const Operator& op, const Call& call, const std::function<void()>& write) {
  run_in_place(op.record(), call, [&](const Dispatch& /*checked*/) { write(); });
}

// The outputs lose the reference's history, so that the operator's own gradient rule still decides.
void Transform::record_reference(const Operator& op, const Call& call, Outputs& outputs) {
  record(op, call, outputs, [&](const Dispatch& checked, Outputs& results) {
    call.apply_reference(op.record().reference, results);
    lay_out_as_specified(results, checked.specs(), call);
    for (Tensor& result : results) result = result.defined() ? alias(result) : Tensor();
  });
}

void invoke(const Operator& op, const Call& call, Outputs& outputs) try {
  if (innermost_interceptor != nullptr) [[unlikely]] {
    innermost_interceptor->intercept(op, call, &outputs);
  } else {
    run(op.record(), call, outputs);
  }
} catch (...) {
  rethrow_in(op.record().label);
}

bool invoke_in_place(const Operator& op, const Call& call) try {
  if (innermost_interceptor != nullptr) [[unlikely]] {
    return innermost_interceptor->intercept(op, call, nullptr);
  }
  return run_in_place(op.record(), call);
} catch (...) {
  rethrow_in(std::string(op.record().label) + "_");
}

void run_as_reference(const Operator& op, const Call& call, Outputs& outputs) try {
  const NoAutocast no_autocast;
  const Dispatch checked(op.record(), call);
  call.apply_reference(op.record().reference, outputs);
} catch (...) {
  rethrow_in(op.record().label);
}

void fail_argument(const Operator& op, size_t position, const char* expected) {
  TENON_FAIL("{}: argument {}, '{}', must be {}", op.record().label, position, op.arguments()[position],
             expected);
}

void check_argument_count(const Operator& op, size_t given) {
  TENON_CHECK(given == op.arguments().size(), "{}: takes {} arguments, got {}", op.record().label,
              op.arguments().size(), given);
}

}  // namespace detail
}  // namespace tenon
