// The wrapper around dispatch that records the graph.

#include <algorithm>

#include "anomaly.h"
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
#include "watcher.h"

namespace tenon {
namespace {

constinit thread_local bool grad_enabled = true;

}  // namespace

bool GradMode::is_enabled() { return grad_enabled; }
void GradMode::set_enabled(bool enabled) { grad_enabled = enabled; }

namespace detail {

constinit thread_local Watcher* innermost_watcher = nullptr;

/// The node of one call: begun before the kernel runs, and finished with its outputs.
class Recording {
 public:
  Recording(const OperatorRecord& op, const RecordableCall& call, const Tensor* overwritten)
      : node_(Ref<Node>::make(op.label)), recorder_(*node_, overwritten) {
    TENON_CHECK(op.gradient,
                "an input requires grad, but the operator declares neither a gradient nor "
                "kNotDifferentiable");
    for (const Call::Input& input : call.inputs) node_->inputs.push_back(edge_of(*input.tensor));
    const NoGradGuard no_grad;
    node_->backward = call.apply_gradient_rule(op.gradient, recorder_);
    TENON_CHECK(node_->backward, "its gradient rule returned no function");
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
    TENON_CHECK(!is_written(op, input) || !edge_of(*input.tensor),
                "it writes to '{}', which requires grad; call it under NoGradGuard",
                op.arguments[input.argument]);
  }
}

[[gnu::always_inline]] inline void run(const OperatorRecord& record, const RecordableCall& call,
                                       Outputs& outputs) {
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
  {
    const NoGradGuard no_grad;
    dispatch.run(outputs);
  }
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

[[gnu::always_inline]] inline bool run_in_place(const OperatorRecord& record, const RecordableCall& call) {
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
  {
    const NoGradGuard no_grad;
    dispatch.run_in_place();
  }
  if (recording) {
    recording->finish(target);
    record_write(target, recording->edge_for(target, 0));
    recording->announce();
  }
  return true;
}

SmallVector<const Tensor*, 6> tensors_of(const Call& call) {
  SmallVector<const Tensor*, 6> tensors;
  for (const Call::Input& input : call.inputs) tensors.push_back(input.tensor);
  return tensors;
}

bool is_observed() {
  return innermost_watcher != nullptr || looking_for_nan || active_profile != nullptr ||
         active_autocast != nullptr;
}

// A call as the thread's watchers and its anomaly mode see it. Without `outputs`, it is in place.
bool run_watched(const OperatorRecord& op, const RecordableCall& call, Outputs* outputs) {
  const bool checks_nan = looking_for_nan && !op.traits.view;
  std::string source_of_nan;
  Outputs written;
  for_each_watcher([&](Watcher& watcher) { watcher.before_call(op, call); });
  for (const Call::Input& input : call.inputs) {
    const Tensor& tensor = *input.tensor;
    if (!tensor.defined()) continue;
    const bool is_target = is_written(op, input) || (outputs == nullptr && &input == call.inputs.data());
    if (is_target) written.push_back(tensor);
    for_each_watcher(
        [&](Watcher& watcher) { is_target ? watcher.before_write(tensor) : watcher.before_read(tensor); });
    if (checks_nan && has_nan(tensor)) source_of_nan = message("'{}'", {op.arguments[input.argument]});
  }
  const InsideOperator inside;
  bool ran = true;
  if (outputs != nullptr) {
    run(op, call, *outputs);
    written.append(*outputs);
  } else {
    ran = run_in_place(op, call);
  }
  for_each_watcher([&](Watcher& watcher) { watcher.after_call(call, written); });
  if (ran && checks_nan) check_results(written, source_of_nan);
  return ran;
}

// The same, and as its profiler sees it.
[[gnu::noinline]] bool run_observed(const OperatorRecord& op, const RecordableCall& call, Outputs* outputs) {
  if (active_profile == nullptr) return run_watched(op, call, outputs);
  ProfileScope profile;
  profile.begin(Activity::Operator, op.label, outputs != nullptr ? "" : "_", shapes_of(tensors_of(call)));
  if (!run_watched(op, call, outputs)) return false;
  if (op.flops) profile.set_flops(call.apply_flop_count(op.flops));
  return true;
}

// Converts the arguments as the operator's class says, except those that it writes.
[[gnu::noinline]] void run_autocast(const Operator& op, const RecordableCall& call, Outputs& outputs) {
  const OperatorRecord& record = op.record();
  const auto given = tensors_of(call);
  const AutocastAs cast(record.traits.autocast, given);
  if (std::ranges::none_of(given, [&](const Tensor* tensor) { return cast.converts(*tensor); }))
    return invoke(op, call, outputs);

  SmallVector<Tensor, 6> tensors;
  for (const Call::Input& input : call.inputs) {
    tensors.push_back(is_written(record, input) ? *input.tensor : cast(*input.tensor));
  }
  SmallVector<TensorList, 8> by_argument(record.arguments.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    TensorList& list = by_argument[call.inputs[i].argument];
    list = TensorList(list.empty() ? &tensors[i] : list.data(), list.size() + 1);
  }
  call.invoke_with(op, by_argument.data(), outputs);
}

}  // namespace

void invoke(const Operator& op, const RecordableCall& call, Outputs& outputs) try {
  if (is_observed()) [[unlikely]] {
    active_autocast != nullptr ? run_autocast(op, call, outputs)
                               : void(run_observed(op.record(), call, &outputs));
  } else {
    run(op.record(), call, outputs);
  }
} catch (...) {
  rethrow_in(op.record().label);
}

bool invoke_in_place(const Operator& op, const RecordableCall& call) try {
  if (is_observed()) [[unlikely]] {
    const NoAutocast no_autocast;
    return run_observed(op.record(), call, nullptr);
  }
  return run_in_place(op.record(), call);
} catch (...) {
  rethrow_in(std::string(op.record().label) + "_");
}

void invoke_reference(const Operator& op, const Call& call, Outputs& outputs) try {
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
