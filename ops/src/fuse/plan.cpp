#include "plan.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "promotion.h"
#include "raw_tensor.h"
#include "tenon/autograd.h"
#include "tracing_device.h"

namespace tenon::fusion {
namespace {

bool is_number(const Tensor& tensor) { return tensor.impl().is_wrapped_number; }

int64_t number_bits(const Caller& caller, const Tensor& argument) {
  int64_t bits = 0;
  if (caller.reads_numbers && is_number(argument)) {
    std::memcpy(&bits, detail::host_bytes(argument), argument.element_size());
  }
  return bits;
}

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
    : function_(std::move(function)), caller_(caller), grad_enabled_(GradMode::is_enabled()) {
  const detail::ProfileScope profile(detail::Activity::Operator, "fuse::trace", arguments);
  detail::SmallVector<bool, 8> flows;
  for (const Tensor& argument : arguments) {
    flows.push_back(grad_enabled_ && argument.requires_grad());
    signatures_.push_back({argument.sizes().vec(), argument.dtype(), is_number(argument), flows.back(),
                           number_bits(caller, argument)});
  }
  trace_forward(arguments);
  // Now rather than in the backward pass, so that a gradient that cannot be fused is refused at the call.
  for (const Tensor& output : outputs_) flows.push_back(output.requires_grad());
  if (std::ranges::any_of(outputs_, &Tensor::requires_grad)) backward(flows);
}

bool Plan::serves(const Caller& caller, TensorList arguments) const {
  if (&caller != &caller_ || grad_enabled_ != GradMode::is_enabled()) return false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& argument = arguments[i];
    const Signature& signature = signatures_[i];
    if (argument.sizes() != signature.sizes || argument.dtype() != signature.dtype ||
        is_number(argument) != signature.is_number ||
        number_bits(caller, argument) != signature.number_bits ||
        (grad_enabled_ && argument.requires_grad()) != signature.differentiated) {
      return false;
    }
  }
  return true;
}

void Plan::trace_forward(TensorList arguments) {
  const RecordTerms recording(terms_);
  const FusionRules rules(FusionRules::Direction::Forward, own_storages_, inputs_);
  for (const Tensor& argument : arguments) {
    if (caller_.reads_numbers && is_number(argument)) {
      inputs_.push_back(detail::copy_of(argument));
    } else {
      inputs_.push_back(traced_input(std::ssize(inputs_), argument.dtype(), without_zeros(argument.sizes())));
    }
    inputs_.back().impl().is_wrapped_number = is_number(argument);
    inputs_.back().requires_grad_(signatures_[inputs_.size() - 1].differentiated);
  }
  outputs_ = call_unfused(inputs_);
  TENON_CHECK(!outputs_.empty(), "the function returns no tensor");
  std::vector<WantedResult> results;
  for (const Tensor& output : outputs_) {
    TENON_CHECK(output.defined(), "result {} is an undefined tensor", results.size());
    rules.check_not_captured(output);
    results.push_back({term_of(output), output.sizes().vec()});
  }
  forward_ = compile(terms_, static_cast<int32_t>(inputs_.size()), results, Sharing::None);
}

const Program& Plan::backward(ArrayRef<bool> flows) {
  const std::string_view key(reinterpret_cast<const char*>(flows.data()), flows.size());
  const std::lock_guard lock(mutex_);
  const auto found = backward_.find(key);
  return (found != backward_.end() ? found : backward_.emplace(key, trace_backward(flows)).first)->second;
}

Program Plan::trace_backward(ArrayRef<bool> flows) {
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
  return compile(terms_, static_cast<int32_t>(flows.size()), results, Sharing::Allowed);
}

}  // namespace tenon::fusion
