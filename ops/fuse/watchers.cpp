#include "watchers.h"

#include <algorithm>

#include "ops/reduction/ops.h"
#include "ops/shape/ops.h"
#include "tenon/grad_mode.h"
#include "tracing_device.h"

namespace tenon::fusion {
namespace {

using detail::Call;

bool is_traced(const Call::Input& input) {
  return input.tensor->defined() && input.tensor->device() == tracing_device();
}

}  // namespace

// A number's value is a double already, and only its rank in promotion makes the result a float32.
bool NumberArithmetic::intercept(const Operator& op, const Call& call, detail::Outputs* outputs) {
  const auto is_number = [](const Call::Input& input) {
    return !input.tensor->defined() || input.tensor->impl().is_wrapped_number;
  };
  if (is_among_numbers_ || !op.traits().pointwise || !std::ranges::all_of(call.inputs, is_number))
    return next(op, call, outputs);
  const auto treat_as_tensors = [&](bool on) {
    is_among_numbers_ = on;
    for (const Tensor* input : call.tensors()) {
      if (input->defined()) input->impl().is_wrapped_number = !on;
    }
  };
  treat_as_tensors(true);
  const bool ran = next(op, call, outputs);
  treat_as_tensors(false);
  for (const Tensor& result : outputs != nullptr ? TensorList(*outputs) : TensorList()) {
    const Dtype dtype = result.dtype();
    result.impl().is_wrapped_number = dtype == kFloat64 || dtype == kInt64 || dtype == kBool;
  }
  return ran;
}

FusionRules::FusionRules(Direction direction, OwnStorages& own, const std::vector<Tensor>& inputs)
    : direction_(direction), own_(own), inputs_(inputs) {
  own.emplace_back(detail::Storage::next_serial(), UINT64_MAX);
}

FusionRules::~FusionRules() { own_.back().second = detail::Storage::next_serial(); }

void FusionRules::check_not_captured(const Tensor& tensor) const {
  const uint64_t serial = tensor.impl().storage->serial();
  const bool is_own = std::ranges::any_of(own_, [&](const std::pair<uint64_t, uint64_t>& range) {
    const uint64_t end = &range == &own_.back() ? detail::Storage::next_serial() : range.second;
    return serial >= range.first && serial < end;
  });
  TENON_CHECK(
      is_own && (tensor.device() == tracing_device() || !tensor.requires_grad()),
      "the function uses a captured tensor ({} {}), whose changes and gradient would be lost; pass it "
      "as an argument",
      tensor.dtype(), tensor.sizes());
}

void FusionRules::note_use(const Tensor& tensor) {
  const uint64_t number = tensor.impl().storage->serial() - own_.front().first;
  append_bytes(fingerprint_, 2 * number + (GradMode::is_enabled() && tensor.requires_grad() ? 1 : 0));
}

bool FusionRules::has_custom_backward() const {
  const auto has_hook = [](const detail::Ref<detail::Node>& node) {
    return node && node->observers && !node->observers->hooks.empty();
  };
  const auto is_custom = [&](const detail::Ref<detail::Node>& node) {
    // A built-in operator's node is named by that operator's own label, and not by a copy of it.
    return has_hook(node) || std::ranges::none_of(built_ins_called_, [&](const detail::OperatorRecord* op) {
             return op->label.data() == node->name.data();
           });
  };
  return std::ranges::any_of(nodes_, is_custom) || std::ranges::any_of(inputs_, [&](const Tensor& input) {
           return has_hook(detail::edge_of(input).node);
         });
}

bool FusionRules::intercept(const Operator& op, const Call& call, detail::Outputs* outputs) {
  check_call(op, call);
  detail::tell_watchers(op, call, outputs == nullptr);
  return detail::run_call(op, call, outputs);
}

void FusionRules::check_call(const Operator& called, const Call& call) {
  const detail::OperatorRecord& op = called.record();
  const auto is = [&](const auto& handle) { return &called == &handle.entry(); };
  TENON_CHECK(!op.traits.random,
              "random numbers cannot be fused; draw them outside and pass them as an argument");
  // Constants may be made in any way.
  if (std::ranges::none_of(call.inputs, is_traced)) return;
  for (const Call::Input& input : call.inputs) {
    if (is_traced(input)) note_use(*input.tensor);
  }
  if (op.name.starts_with("tenon::")) built_ins_called_.push_back(&op);
  // Of the views, only broadcasting is elementwise.
  if (is(op::expand)) return;
  // That is how the engine sums a gradient over broadcast dimensions.
  if (direction_ == Direction::Backward && (is(op::sum) || is(op::view))) return;
  TENON_CHECK(!op.traits.view,
              "a view cannot be fused; take the view outside the function and pass it as an argument");
  const auto& kernels = op.kernels[static_cast<int>(tracing_device().type())];
  const bool is_recorded = kernels[static_cast<int>(kFloat32)] != nullptr && !is(op::sum);
  TENON_CHECK(is_recorded || op.reference,
              "this operator cannot be fused, because it is neither a built-in pointwise operator nor "
              "composed of such operators; call it outside the fused function");
  for (const Call::Input& input : call.inputs) {
    const Tensor& tensor = *input.tensor;
    if (!tensor.defined() || is_traced(input)) continue;
    check_not_captured(tensor);
    TENON_CHECK(
        tensor.dim() == 0,
        "a constant in a fused function must be a 0-dimensional tensor, got shape {}; pass it as an argument",
        tensor.sizes());
  }
}

void FusionRules::before_write(const Tensor& tensor) {
  check_not_captured(tensor);
  TENON_CHECK(std::ranges::none_of(inputs_, [&](const Tensor& input) { return input.is_alias_of(tensor); }),
              "a fused function must not write to its arguments; return the new values instead");
}

}  // namespace tenon::fusion
