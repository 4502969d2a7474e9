#include "plan.h"

#include <algorithm>
#include <optional>

#include "core/src/tensor/promotion.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/autograd.h"
#include "tracing_device.h"

namespace tenon::fusion {
namespace {

bool is_number(const Tensor& tensor) { return tensor.impl().is_wrapped_number; }

// An empty tensor reaches no kernel, so it would leave no trace to check.
DimVector without_zeros(IntArrayRef sizes) {
  DimVector result = sizes;
  for (int64_t& size : result) size = std::max<int64_t>(size, 1);
  return result;
}

}  // namespace

std::vector<Tensor> call_unfused(const void* function, const Caller& caller, TensorList arguments) {
  std::optional<NumberArithmetic> numbers;
  if (std::ranges::any_of(arguments, is_number)) numbers.emplace();
  return caller.call(function, arguments);
}

Plan::Plan(std::shared_ptr<const void> function, const Caller& caller, TensorList arguments)
    : function_(std::move(function)), caller_(caller) {
  append_bytes(fingerprint_, reinterpret_cast<uintptr_t>(&caller));
  for (const Tensor& argument : arguments) {
    append_bytes(fingerprint_, std::array<int8_t, 4>{
                                   static_cast<int8_t>(argument.dtype()), static_cast<int8_t>(argument.dim()),
                                   static_cast<int8_t>(is_number(argument)),
                                   static_cast<int8_t>(GradMode::is_enabled() && argument.requires_grad())});
    for (const int64_t size : argument.sizes()) append_bytes(fingerprint_, size);
  }
  std::vector<WantedResult> gradients;
  if (trace_forward(arguments) && !all_flows().empty()) gradients = trace_backward(all_flows());
  for (const WantedResult& gradient : gradients) append_bytes(fingerprint_, gradient.term);
  fingerprint_ += terms_.fingerprint();
}

detail::SmallVector<bool, 8> Plan::all_flows() const {
  detail::SmallVector<bool, 8> flows;
  if (std::ranges::none_of(outputs_, &Tensor::requires_grad)) return flows;
  for (const Tensor& input : inputs_) flows.push_back(input.requires_grad());
  for (const Tensor& output : outputs_) flows.push_back(output.requires_grad());
  return flows;
}

void Plan::compile_programs() {
  forward_ = compile(terms_, static_cast<int32_t>(inputs_.size()), results_, Sharing::None);
  // Now rather than in the backward pass, so that a gradient that cannot be fused is refused at the call.
  if (const auto flows = all_flows(); !flows.empty()) backward(flows);
}

bool Plan::trace_forward(TensorList arguments) {
  const RecordTerms recording(terms_);
  FusionRules rules(FusionRules::Direction::Forward, own_storages_, inputs_);
  for (const Tensor& argument : arguments) {
    if (caller_.reads_numbers && is_number(argument)) {
      inputs_.push_back(detail::copy_of(argument));
    } else {
      inputs_.push_back(traced_input(std::ssize(inputs_), argument.dtype(), without_zeros(argument.sizes())));
    }
    inputs_.back().impl().is_wrapped_number = is_number(argument);
    inputs_.back().requires_grad_(GradMode::is_enabled() && argument.requires_grad());
  }
  outputs_ = call_unfused(inputs_);
  TENON_CHECK(!outputs_.empty(),
              "the function returns no tensor, but a fused function must return at least one");
  for (const Tensor& output : outputs_) {
    TENON_CHECK(output.defined(), "result {} is an undefined tensor", results_.size());
    rules.check_not_captured(output);
    rules.note_use(output);
    results_.push_back({term_of(output), output.sizes().vec()});
    append_bytes(fingerprint_, std::array<int64_t, 2>{results_.back().term, output.dim()});
  }
  fingerprint_ += rules.fingerprint();
  return rules.has_custom_backward();
}

const Program& Plan::backward(ArrayRef<bool> flows) {
  const std::string_view key(reinterpret_cast<const char*>(flows.data()), flows.size());
  const std::lock_guard lock(mutex_);
  const auto found = backward_.find(key);
  if (found != backward_.end()) return found->second;
  const std::vector<WantedResult> results = trace_backward(flows);
  return backward_[std::string(key)] =
             compile(terms_, static_cast<int32_t>(flows.size()), results, Sharing::Allowed);
}

std::vector<WantedResult> Plan::trace_backward(ArrayRef<bool> flows) {
  const RecordTerms recording(terms_);
  const FusionRules rules(FusionRules::Direction::Backward, own_storages_, inputs_);
  autograd::variable_list wanted;
  autograd::variable_list outputs;
  autograd::variable_list output_grads;
  for (int64_t i = 0; i < std::ssize(flows); ++i) {
    if (!flows[i]) continue;
    if (i < std::ssize(inputs_)) {
      wanted.push_back(inputs_[i]);
    } else {
      outputs.push_back(outputs_[i - inputs_.size()]);
      output_grads.push_back(traced_input(i, outputs.back().dtype(), outputs.back().sizes()));
    }
  }
  const autograd::variable_list grads = autograd::grad(outputs, wanted, output_grads, /*retain_graph=*/true,
                                                       /*create_graph=*/false, /*allow_unused=*/true);
  std::vector<WantedResult> results(inputs_.size());
  for (size_t i = 0, next = 0; i < inputs_.size(); ++i) {
    if (!flows[i]) continue;
    const Tensor& grad = grads[next++];
    if (grad.defined()) results[i] = {term_of(grad), grad.sizes().vec()};
  }
  return results;
}

}  // namespace tenon::fusion
