#include "batching.h"

#include <algorithm>

#include "calls.h"
#include "core/src/tensor/raw_tensor.h"
#include "ops/support/rules.h"
#include "tenon/grad_mode.h"

namespace tenon {
namespace detail {
namespace {

// A tensor without dimensions takes on the dtype of a larger operand of its kind. Its batch has a dimension,
// so that must be converted first. A floating-point result uses the value before it is rounded to 16 bits.
Dtype dtype_beside(const Tensor& value, const Call& call, Dtype result) {
  if (value.dtype() == kBool || (is_floating_point(result) && !value.is_floating_point()))
    return value.dtype();
  Dtype larger = kBool;
  for (const Tensor* other : call.tensors()) {
    if (other->defined() && other->dim() > 0 && other->is_floating_point() == value.is_floating_point())
      larger = promote_types(larger, other->dtype());
  }
  if (larger == kBool || larger == value.dtype()) return value.dtype();
  return is_floating_point(result) ? widened(larger) : larger;
}

}  // namespace

Tensor Batching::new_placeholder(const TensorSpec& spec, Tensor batch) {
  const DimVector strides = strides_of(spec);
  const int64_t size_bytes = checked_extent(spec.sizes, strides) * element_size(spec.dtype);
  auto storage = Ref<Storage>::make(batch.device(), size_bytes, nullptr, nullptr);
  storage->is_placeholder = true;
  Tensor placeholder(Ref<TensorImpl>::make(std::move(storage), spec.dtype, spec.sizes, strides, 0));
  batches_.attach(placeholder, std::move(batch));
  return placeholder;
}

Tensor Batching::placeholder_for(const Tensor& batch) {
  const IntArrayRef sizes = batch.sizes().slice(1);
  const DimVector strides = strides_in_order(sizes, memory_order(sizes, DimVector(batch.strides().slice(1))));
  return new_placeholder({.sizes = sizes, .dtype = batch.dtype(), .strides = strides}, batch)
      .requires_grad_(GradMode::is_enabled() && batch.requires_grad());
}

Tensor Batching::stacked(const Tensor& tensor) const {
  const StartCallsAt older(outer());
  if (!varies(tensor)) return tensor.defined() ? tensor.expand(batches_.sizes_for(tensor.sizes())) : tensor;
  const Tensor batch = batches_.read(tensor);
  if (tensor.impl().is_detached) return batch.detach();
  return batch.requires_grad() && !tensor.requires_grad() ? alias(batch) : batch;
}

// A tensor that the function made, as zeros() does, starts out the same for every example.
void Batching::make_varying(const Tensor& tensor) {
  if (varies(tensor)) return;
  TENON_CHECK(is_made_since(tensor, first_serial_),
              "inside vmap, each example would write other values to one tensor of shape {} that all of them "
              "share; pass that tensor as an argument, or for running statistics call eval(), or for an "
              "embedding leave out max_norm",
              tensor.sizes());
  const AutoGradMode recording(true);
  const Ref<AutogradState>& state = tensor.impl().autograd;
  const Tensor root =
      state && state->base.defined() && state->base.is_alias_of(tensor) ? state->base : tensor;
  const Tensor whole = covers_storage(root) ? root : whole_storage(root);
  // The batch reads the old values through a storage of their own, since this one becomes a placeholder.
  batches_.attach(whole, stacked(whole.clone()));
  tensor.impl().storage->is_placeholder = true;
}

void Batching::copy(const Tensor& target, const Tensor& source) {
  const StartCallsAt older(outer());
  TENON_CHECK(
      !target.impl().is_detached || !GradMode::is_enabled() || !source.requires_grad(),
      "inside vmap, values that require grad cannot be written to a detached tensor; write to its clone");
  TENON_CHECK(!read_only_.contains(target.impl().storage->serial()),
              "inside vmap, an index that differs from example to example selects a copy, so a write to that "
              "would be lost; use index_put_");
  // A tensor that does not vary has no shadow to protect it from later writes, so it is copied now.
  Tensor values = varies(source) ? stacked(source.expand_as(target)).to(target)
                                 : stacked(source.to(target, false, true).expand_as(target));
  make_varying(target);
  batches_.write(target, std::move(values));
  target.impl().storage->bump_version();
}

Outputs Batching::run_pointwise(const Operator& op, const Call& call, const Dispatch& checked) const {
  const IntArrayRef sizes = checked.specs()[0].sizes;
  SmallVector<Tensor, 4> inputs;
  for (const Tensor* input : call.tensors()) {
    // Some operators want operands of one shape. A C++ number stays one, to keep its rank in promotion.
    const bool is_whole = input->defined() && input->sizes() == sizes && !input->impl().is_wrapped_number;
    if (!is_whole && !varies(*input)) {
      inputs.push_back(*input);
      continue;
    }
    Tensor batch = stacked(*input);
    if (input->dim() == 0)
      batch = batch.to(checked.device(), dtype_beside(*input, call, checked.specs()[0].dtype));
    while (batch.dim() <= std::ssize(sizes)) batch = batch.unsqueeze(1);
    inputs.push_back(std::move(batch));
  }
  return call_with(op, call, inputs);
}

Outputs Batching::run_one_by_one(const Operator& op, const Call& call) const {
  TENON_CHECK(op.record().written_arguments == 0 && !draws_for_each_example(op, call) && size_ > 0,
              "vmap needs a reference or a rule for batches here, but the operator has neither");
  std::vector<std::vector<Tensor>> examples;
  for (const Tensor* input : call.tensors())
    examples.push_back(varies(*input) ? stacked(*input).unbind(0) : std::vector<Tensor>(size_, *input));
  std::vector<std::vector<Tensor>> by_output;
  std::vector<Tensor> inputs(examples.size());
  for (int64_t example = 0; example < size_; ++example) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = examples[i][example];
    const Outputs outputs = call_with(op, call, inputs);
    by_output.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) by_output[i].push_back(outputs[i]);
  }
  Outputs outputs;
  for (const std::vector<Tensor>& list : by_output)
    outputs.push_back(list[0].defined() ? stack(list) : Tensor());
  return outputs;
}

// An output that does not vary becomes a batch too. It gets a node of the placeholders' graph, which a
// batch's history must never reach.
Outputs Batching::run_reference(const Operator& op, const Call& call) {
  const StartCallsAt here(this);
  Outputs outputs;
  call.apply_reference(op.record().reference, outputs);
  for (Tensor& output : outputs)
    output = stacked(output.defined() && !varies(output) ? output.clone() : output);
  return outputs;
}

void Batching::compute(const Operator& op, const Call& call, const Dispatch& checked, Outputs& outputs) {
  const OperatorRecord& record = op.record();
  const StartCallsAt older(outer());
  if (record.batch_rule != nullptr) {
    call.apply_rule(record.batch_rule, func::Batch(*this), outputs);
  } else if (record.traits.pointwise && !record.traits.random && record.written_arguments == 0) {
    outputs = run_pointwise(op, call, checked);
  }
  if (outputs.empty() || !outputs[0].defined()) {
    outputs = op.has_reference() ? run_reference(op, call) : run_one_by_one(op, call);
  }
  TENON_CHECK(outputs.size() == checked.specs().size(),
              "the rule or the reference gave {} outputs, but the shape rule says {}", outputs.size(),
              checked.specs().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = checked.specs()[i];
    const Tensor batch = std::move(outputs[i]);
    const DimVector sizes = batches_.sizes_for(spec.sizes);
    if (!spec.absent)
      outputs[i] =
          new_placeholder(spec, (batch.sizes() == sizes ? batch : batch.reshape(sizes)).to(spec.dtype));
  }
}

// Numbers that were reserved before vmap began, as for a dropout whose backward pass runs inside it, belong
// to no example.
bool Batching::is_drawn_here(RandomStream stream) const {
  return std::ranges::any_of(draws_, [&](const Draw& draw) {
    return draw.stream.key == stream.key && draw.stream.offset <= stream.offset;
  });
}

bool Batching::draws_for_each_example(const Operator& op, const Call& call) const {
  if (!op.traits().random || draws_.empty() || randomness_ == func::Randomness::Same) return false;
  const std::optional<std::vector<Value>> arguments = call.box();
  const bool draws = !arguments || std::ranges::any_of(*arguments, [&](const Value& argument) {
    return argument.get_if<RandomStream>() != nullptr && is_drawn_here(*argument.get_if<RandomStream>());
  });
  TENON_CHECK(!draws || randomness_ == func::Randomness::Different,
              "it draws random numbers inside vmap, so set the option randomness to Randomness::Different or "
              "Randomness::Same, or for a model's dropout call eval()");
  return draws;
}

Tensor Batching::draw(const Tensor& self, RandomStream stream,
                      const std::function<Tensor(const Tensor&, RandomStream)>& fill) const {
  if (randomness_ != func::Randomness::Different || !is_drawn_here(stream))
    return stacked(fill(empty_like(self), stream));
  // The range that was reserved has room for one example, so it only seeds a generator for all of them. The
  // same range gives the same numbers again, as the backward pass of dropout needs.
  const Tensor blank = self.new_empty(batches_.sizes_for(self.sizes()));
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  return fill(blank, Generator(((stream.key + 1) * kOdd + stream.offset + 1) * kOdd).reserve(blank.numel()));
}

bool Batching::intercept(const Operator& op, const Call& call, Outputs* outputs) {
  const bool draws = draws_for_each_example(op, call);
  if (!draws &&
      std::ranges::none_of(call.inputs, [&](const Call::Input& input) { return varies(*input.tensor); }))
    return next(op, call, outputs);
  if (op.traits().view) return run_call(op, call, outputs);
  TENON_CHECK(!op.traits().data_dependent_shape,
              "inside vmap, every example must give the same shape, but this result's shape depends on the "
              "values; use a mask or where() instead");
  const StartCallsAt here(this);
  if (outputs != nullptr) {
    record(op, call, *outputs,
           [&](const Dispatch& checked, Outputs& results) { compute(op, call, checked, results); });
    return true;
  }
  if (!stays_in_place(op, call)) return false;
  record_in_place(op, call, [&] { copy(*call.inputs[0].tensor, *call.inputs[1].tensor); });
  return true;
}

Batching* newest_batching(Interceptor* from) {
  while (from != nullptr && dynamic_cast<Batching*>(from) == nullptr) from = from->outer();
  return dynamic_cast<Batching*>(from);
}

Tensor all_examples(const Tensor& tensor) {
  Tensor values = tensor;
  for (const Batching* next = newest_batching(); next != nullptr; next = newest_batching(next->outer())) {
    if (next->varies(values)) values = next->stacked(values);
  }
  return values;
}

}  // namespace detail

int64_t func::Batch::size() const { return transform_.size(); }
bool func::Batch::varies(const Tensor& argument) const { return transform_.varies(argument); }
Tensor func::Batch::stacked(const Tensor& argument) const { return transform_.stacked(argument); }
Tensor func::Batch::folded(const Tensor& argument) const {
  return argument.defined() ? stacked(argument).flatten(0, 1) : argument;
}

}  // namespace tenon
