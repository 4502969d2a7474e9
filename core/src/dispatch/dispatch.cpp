#include "dispatch.h"

#include <algorithm>
#include <utility>

#include "core/src/cpu/denormals.h"
#include "core/src/profiler/profile_log.h"
#include "core/src/tensor/layout.h"
#include "core/src/tensor/raw_tensor.h"
#include "interceptor.h"

namespace tenon {

TensorSpec TensorSpec::like(const Tensor& tensor) {
  return {.sizes = tensor.sizes(), .dtype = tensor.dtype(), .strides = detail::dense_strides_like(tensor)};
}

namespace detail {

constinit thread_local Interceptor* innermost_interceptor = nullptr;
constinit thread_local DtypeSet ForceReference::forced_ = {};

namespace {

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.element_size() == b.element_size() && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && same_strides(a.sizes(), a.strides(), b.strides());
}

// Whether writing `target` element by element could change what is later read from `input`.
bool overlaps_partly(const Tensor& target, const Tensor& input) {
  return input.defined() && !input.is_same(target) && ranges_intersect(target, input) &&
         !same_elements(target, input);
}

void check_no_self_overlap(const Tensor& target) {
  TENON_CHECK(target.is_contiguous() || !may_overlap_itself(target.sizes(), target.strides()),
              "cannot write to a tensor whose elements share memory (shape {}, strides {}); clone it first",
              target.sizes(), target.strides());
}

void with_inputs_of(const OperatorRecord& op, const Call& call, TensorList inputs,
                    const std::function<void(const Call&)>& use) {
  SmallVector<TensorList, 8> by_argument(op.arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorList& list = by_argument[call.inputs[i].argument];
    list = TensorList(list.empty() ? &inputs[i] : list.data(), list.size() + 1);
  }
  call.with_tensors(by_argument.data(), use);
}

// The CPU's kernel, if it can stand in for another device's by working on copies.
ErasedFunction host_kernel(const OperatorRecord& op, const Call& call, Dtype dtype) {
  const bool suits = !call.inputs.empty() && op.written_arguments == 0 && !op.traits.mixes_devices &&
                     !op.traits.data_dependent_shape;
  return suits ? op.kernels[static_cast<int>(kCPU)][static_cast<int>(dtype)] : nullptr;
}

Tensor blank_on_host(const Tensor& like) {
  return like.defined() ? allocate_strided(like.sizes(), dense_strides_like(like), like.dtype(), kCPU) : like;
}

void run_on_host(const OperatorRecord& op, const Call& call, Dtype dtype, const Outputs& outputs) {
  profile_reference();
  std::vector<Tensor> inputs;
  for (const Call::Input& input : call.inputs) {
    inputs.push_back(blank_on_host(*input.tensor));
    if (input.tensor->defined()) copy_elements(inputs.back(), *input.tensor);
  }
  Outputs results;
  for (const Tensor& output : outputs) results.push_back(blank_on_host(output));
  with_inputs_of(op, call, inputs, [&](const Call& on_host) {
    const DenormalScope denormals;
    on_host.apply_kernel(host_kernel(op, call, dtype), results);
  });
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) copy_elements(outputs[i], results[i]);
  }
}

}  // namespace

DimVector strides_of(const TensorSpec& spec) {
  return spec.strides.empty() ? contiguous_strides(spec.sizes) : spec.strides;
}

bool aliases_an_input(const Tensor& result, const Call& call) {
  return std::ranges::any_of(call.inputs, [&](const Call::Input& input) {
    return input.tensor->defined() && input.tensor->is_alias_of(result);
  });
}

const void* this_thread_mark() { return static_cast<const void*>(&innermost_interceptor); }

void with_inputs(const Operator& op, const Call& call, TensorList inputs,
                 const std::function<void(const Call&)>& use) {
  with_inputs_of(op.record(), call, inputs, use);
}

Dispatch::Dispatch(const OperatorRecord& op, const Call& call) : op_(op), call_(call) {
  find_device();
  if (!op.shape) return;
  call.apply_shape_rule(op.shape, specs_);
  if (!specs_.empty()) {
    if (call.inputs.empty()) {
      device_ = resolve_device(specs_[0].device.value_or(kCPU));
      dtype_ = specs_[0].dtype;
    }
    dtype_ = specs_[0].compute_dtype.value_or(dtype_);
  }
  kernel_ = op.kernels[static_cast<int>(device_.type())][static_cast<int>(dtype_)];
  if (ForceReference::applies_to(dtype_) && op.reference && device_.is_cpu()) [[unlikely]]
    kernel_ = nullptr;
  computes_ = kernel_ || backend_of(device_.type()).holds_data();
  TENON_CHECK(kernel_ || op.reference || op.traits.view || !computes_ || host_kernel(op, call, dtype_),
              "there is no kernel for {} on {}", dtype_, device_.type());
  TENON_CHECK(computes_ || !op.traits.data_dependent_shape,
              "the shape of the result depends on the values of the inputs, and tensors on {} have no values",
              device_);
}

void Dispatch::find_device() {
  bool has_dtype = false;
  const Call::Input* deciding = nullptr;
  for (const Call::Input& input : call_.inputs) {
    const Tensor& tensor = *input.tensor;
    if (!tensor.defined()) {
      TENON_CHECK(input.optional,
                  "argument '{}' is an undefined tensor; if it came from grad(), call backward first, and "
                  "retain_grad() before that on a tensor that is not a leaf",
                  op_.arguments[input.argument]);
      continue;
    }
    if (!std::exchange(has_dtype, true)) dtype_ = tensor.dtype();
    was_transformed_ |= tensor.impl().storage->shadowing_thread != nullptr;
    if (is_written(op_, input)) check_no_self_overlap(tensor);
    const bool follows_others = op_.traits.pointwise && tensor.dim() == 0 && tensor.is_cpu();
    if (!deciding && (op_.traits.mixes_devices || !follows_others)) {
      deciding = &input;
      device_ = tensor.device();
    }
    TENON_CHECK(tensor.device() == device_ || follows_others || op_.traits.mixes_devices,
                "the tensors must be on one device, but '{}' is on {} and '{}' on {}",
                op_.arguments[deciding->argument], device_, op_.arguments[input.argument], tensor.device());
  }
}

void Dispatch::check_transformed_inputs() const {
  for (const Call::Input& input : call_.inputs) {
    if (!input.tensor->defined()) continue;
    const Storage& storage = *input.tensor->impl().storage;
    if (storage.is_placeholder) refuse_placeholder();
    TENON_CHECK(
        !storage.shadows || storage.shadowing_thread == this_thread_mark(),
        "'{}' has a tangent from a jvp in another thread, which this call would lose; compute in that thread",
        op_.arguments[input.argument]);
  }
}

Tensor Dispatch::allocate_output(const TensorSpec& spec) const {
  if (spec.absent) return {};
  if (op_.traits.view) {
    TENON_CHECK(!call_.inputs.empty(), "the operator is declared as a view, but was given no tensor to view");
    const Tensor& input = *call_.inputs[0].tensor;
    if (spec.strides.empty()) {
      return alias(input, spec.sizes, contiguous_strides(spec.sizes), spec.storage_offset);
    }
    return alias(input, spec.sizes, spec.strides, spec.storage_offset);
  }
  const Device device = spec.device.value_or(device_);
  if (spec.strides.empty()) return allocate(spec.sizes, spec.dtype, device);
  return allocate_strided(spec.sizes, spec.strides, spec.dtype, device);
}

void Dispatch::run(Outputs& outputs) const {
  if (kernel_ || !computes_ || op_.traits.view || !op_.reference) {
    for (const TensorSpec& spec : specs_) outputs.push_back(allocate_output(spec));
    if (kernel_) {
      run_kernel(outputs);
    } else if (computes_ && !op_.traits.view) {
      run_on_host(op_, call_, dtype_, outputs);
    }
  } else {
    run_reference(outputs);
  }
  if (op_.written_arguments == 0) return;
  for (const Call::Input& input : call_.inputs) {
    if (is_written(op_, input) && input.tensor->defined()) {
      input.tensor->impl().storage->bump_version();
    }
  }
}

// A kernel may do a small job without parallel_for, and must round as it does in a large one.
inline void Dispatch::run_kernel(Outputs& outputs) const {
  if (was_transformed_) check_transformed_inputs();
  const DenormalScope denormals;
  const ProfileKernel profile(device_);
  call_.apply_kernel(kernel_, outputs);
}

// Callers cannot tell the reference from a kernel: its results are fresh, and laid out as the rule says.
void Dispatch::run_reference(Outputs& outputs) const {
  profile_reference();
  call_.apply_reference(op_.reference, outputs);
  TENON_CHECK(outputs.size() == specs_.size(),
              "the operator's reference implementation returned {} outputs, but its shape rule says {}",
              outputs.size(), specs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = specs_[i];
    const Tensor result = std::move(outputs[i]);
    if (spec.absent) continue;
    if (op_.traits.data_dependent_shape) {
      outputs[i] = aliases_an_input(result, call_) ? copy_of(result) : alias(result);
      continue;
    }
    TENON_CHECK(result.sizes() == spec.sizes && result.dtype() == spec.dtype,
                "the operator's reference implementation returned {} of shape {}, but its shape rule says {} "
                "of shape {}",
                result.dtype(), result.sizes(), spec.dtype, spec.sizes);
    const DimVector strides = strides_of(spec);
    const TensorImpl& impl = result.impl();
    if (impl.use_count() == 1 && impl.storage->use_count() == 1 && result.device() == device_ &&
        same_strides(spec.sizes, result.strides(), strides)) {
      outputs[i] = alias(result, spec.sizes, strides, result.storage_offset());
    } else {
      outputs[i] = allocate_output(spec);
      copy_elements(outputs[i], result);
    }
  }
}

void Dispatch::check_writable_in_place() const {
  const Tensor& target = *call_.inputs[0].tensor;
  const TensorSpec& spec = specs_[0];
  TENON_CHECK(target.sizes() == spec.sizes, "a result of shape {} cannot be written to a tensor of shape {}",
              spec.sizes, target.sizes());
  TENON_CHECK(can_cast(spec.dtype, target.dtype()), "a {} result cannot be written to a tensor of {}",
              spec.dtype, target.dtype());
  TENON_CHECK(target.device() == device_, "a result on {} cannot be written to a tensor on {}", device_,
              target.device());
  check_no_self_overlap(target);
  // PyTorch refuses the overlaps that it can prove. The others are safe here: they go through a copy.
  for (const Call::Input& input : call_.inputs) {
    TENON_CHECK(!(overlaps_partly(target, *input.tensor) && is_dense(target) && is_dense(*input.tensor)),
                "'{}' shares part of its memory with the output tensor; clone that argument first",
                op_.arguments[input.argument]);
  }
}

void Dispatch::run_in_place() const {
  const Tensor& target = *call_.inputs[0].tensor;
  bool direct = kernel_ && (op_.traits.pointwise || op_.traits.updates) && specs_[0].dtype == target.dtype();
  for (size_t i = 1; direct && i < call_.inputs.size(); ++i) {
    const Tensor& input = *call_.inputs[i].tensor;
    direct = op_.traits.pointwise ? !overlaps_partly(target, input)
                                  : !input.defined() || !ranges_intersect(target, input);
  }
  Outputs outputs;
  if (direct) {
    outputs.push_back(target);
    run_kernel(outputs);
  } else {
    run(outputs);
    copy_elements(target, outputs[0]);
  }
  target.impl().storage->bump_version();
}

}  // namespace detail
}  // namespace tenon
