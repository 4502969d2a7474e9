#include "tenon/function.h"

#include <algorithm>

#include "autograd/src/call/anomaly.h"
#include "autograd/src/call/watcher.h"
#include "core/src/tensor/raw_tensor.h"
#include "graph.h"
#include "view_history.h"

namespace tenon {

using autograd::variable_list;

variable_list autograd::AutogradContext::get_saved_variables() const {
  if (given_) return given_->vec();
  TENON_CHECK(pass_,
              "get_saved_variables: the saved tensors are available only inside the function's backward");
  variable_list tensors;
  tensors.reserve(saved_.size());
  for (const Saved ticket : saved_) tensors.push_back((*pass_)[ticket]);
  return tensors;
}

bool autograd::AutogradContext::needs_input_grad(size_t input) const {
  TENON_CHECK(input < needs_grad_.size(), "needs_input_grad: input {} is out of range for {} tensors", input,
              needs_grad_.size());
  return pass_ ? pass_->needs(input) : needs_grad_[input];
}

namespace detail {
namespace {

// The list's size if the tensor is not in it.
size_t position_in(const variable_list& list, const Tensor& tensor) {
  return std::ranges::find_if(list, [&](const Tensor& other) { return other.is_same(tensor); }) -
         list.begin();
}

bool is_in(const variable_list& list, const Tensor& tensor) {
  return position_in(list, tensor) < list.size();
}

uint64_t version_of(const Tensor& tensor) { return tensor.defined() ? tensor.impl().storage->version() : 0; }

}  // namespace

FunctionCall::FunctionCall(std::string_view name, BackwardFunction backward)
    : backward_(backward), node_(Ref<Node>::make(name)) {}

void FunctionCall::add_tensor(const Tensor& tensor) {
  if (GradMode::is_enabled()) check_recordable_read(tensor);
  node_->inputs.push_back(GradMode::is_enabled() ? edge_of(tensor) : Edge());
  context_->needs_grad_.push_back(static_cast<bool>(node_->inputs.back()));
  is_tensor_.push_back(true);
  inputs_.push_back(tensor);
  versions_.push_back(version_of(tensor));
  if (tensor.defined()) for_each_watcher([&](Watcher& watcher) { watcher.before_read(tensor); });
}

// The operators in forward were checked one by one, which leaves what it wrote through raw pointers.
void FunctionCall::check_for_nan(const variable_list& results) const {
  const auto source = std::ranges::find_if(
      inputs_, [&](const Tensor& input) { return !is_in(context_->dirty_, input) && has_nan(input); });
  check_results(results, source == inputs_.end() ? "" : message("input {}", {source - inputs_.begin()}));
}

void FunctionCall::check_writes(const variable_list& results) const {
  const variable_list& dirty = context_->dirty_;
  for (const Tensor& tensor : dirty) {
    TENON_CHECK(is_in(inputs_, tensor) && is_in(results, tensor),
                "a tensor passed to mark_dirty must be an input of forward, and forward must return it");
    check_recordable_write(tensor, true);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto shares_memory = [&](const Tensor& written) { return written.is_alias_of(inputs_[i]); };
    TENON_CHECK(!node_->inputs[i] || version_of(inputs_[i]) == versions_[i] ||
                    std::ranges::any_of(dirty, shares_memory),
                "forward changed input {} in place without mark_dirty; pass that input to mark_dirty and "
                "return it, or write to a clone",
                i);
  }
}

// A result in the memory of an input or of another result is copied: a later write to either would
// otherwise change the other behind the graph's back.
Tensor FunctionCall::own_handle(const Tensor& result, const variable_list& earlier) const {
  if (!result.defined()) return result;
  const auto shares_memory = [&](const Tensor& other) {
    return other.defined() && other.is_alias_of(result);
  };
  if (is_in(context_->dirty_, result) && !is_in(earlier, result)) return result;
  const bool shared =
      std::ranges::any_of(inputs_, shares_memory) || std::ranges::any_of(earlier, shares_memory);
  return shared ? copy_of(result) : alias(result);
}

void FunctionCall::save(const variable_list& results, const variable_list& outputs) {
  Recorder recorder(*node_, nullptr);
  for (const Tensor& tensor : std::exchange(context_->to_save_, {})) {
    const size_t output = position_in(results, tensor);
    const bool is_output = output < results.size() && outputs[output].requires_grad() &&
                           (!is_in(inputs_, tensor) || is_in(context_->dirty_, tensor));
    context_->saved_.push_back(recorder.save(is_output ? alias(tensor) : tensor));
    if (is_output) node_->saved.back().own_output = static_cast<int32_t>(output);
  }
}

Backward FunctionCall::make_backward(const variable_list& results) const {
  std::vector<bool> is_defined;
  for (const Tensor& result : results) is_defined.push_back(result.defined());
  return
      [context = context_, backward = backward_, is_tensor = is_tensor_, is_defined = std::move(is_defined),
       mutex = std::make_shared<std::recursive_mutex>()](BackwardPass& pass) {
        // Threads that go through one retained graph share the context.
        const std::lock_guard lock(*mutex);
        variable_list grads(is_defined.size());
        for (size_t i = 0; i < grads.size(); ++i) {
          if (pass.has_grad(i) || (context->materialize_grads_ && is_defined[i])) grads[i] = pass.grad(i);
        }
        const struct Leave {
          autograd::AutogradContext& context;
          const BackwardPass* outer;
          ~Leave() { context.pass_ = outer; }
        } leave{*context, std::exchange(context->pass_, &pass)};
        variable_list given = by_tensor_input(backward(context.get(), grads), is_tensor);
        for (size_t i = 0; i < given.size(); ++i) pass.set(i, std::move(given[i]));
      };
}

variable_list FunctionCall::by_tensor_input(variable_list gradients, const std::vector<bool>& is_tensor) {
  while (gradients.size() > is_tensor.size() && !gradients.back().defined()) gradients.pop_back();
  TENON_CHECK(gradients.size() == is_tensor.size(),
              "backward returned {} gradients, but forward has {} arguments; return one for each "
              "argument, with an undefined Tensor where there is no gradient",
              gradients.size(), is_tensor.size());
  variable_list of_tensors;
  for (size_t argument = 0; argument < gradients.size(); ++argument) {
    TENON_CHECK(is_tensor[argument] || !gradients[argument].defined(),
                "backward returned a gradient for argument {}, which is not a tensor; return an "
                "undefined Tensor in that position",
                argument);
    if (is_tensor[argument]) of_tensors.push_back(std::move(gradients[argument]));
  }
  return of_tensors;
}

variable_list FunctionCall::finish(const variable_list& results) try {
  // Forward may have written through a raw pointer, which counts no version.
  for (const Tensor& tensor : context_->dirty_) tensor.impl().storage->bump_version();
  if (looking_for_nan) check_for_nan(results);
  variable_list outputs;
  const bool recorded = std::ranges::count(context_->needs_grad_, true) > 0;
  if (!recorded) {
    for (const Tensor& result : results) {
      outputs.push_back(result.requires_grad() && !is_in(context_->dirty_, result) ? alias(result) : result);
    }
    return outputs;
  }
  check_writes(results);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!node_->inputs[i] || !is_in(context_->dirty_, inputs_[i])) continue;
    link_view_to_base(inputs_[i]);
    node_->inputs[i] = edge_of(inputs_[i]);
  }
  for (const Tensor& result : results) {
    outputs.push_back(own_handle(result, outputs));
    node_->add_output(result);
  }
  node_->backward = make_backward(results);
  node_->runs_without_gradient = true;
  for (uint32_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    if (!result.defined() || !result.is_floating_point()) continue;
    const Edge edge = is_in(context_->constant_, result) ? Edge() : Edge{node_, i};
    is_in(context_->dirty_, outputs[i]) ? record_write(result, edge) : set_history(outputs[i], edge);
  }
  save(results, outputs);
  // The context now belongs to the node, and must not own a tensor that owns the node.
  context_->dirty_.clear();
  context_->constant_.clear();
  announce(node_);
  return outputs;
} catch (...) {
  rethrow_in(node_->name);
}

}  // namespace detail
}  // namespace tenon
