// A call of a fused function: finding its plan, and running that as an operator with a gradient.

#include "tenon/fuse.h"

#include <algorithm>
#include <mutex>

#include "autograd/src/call/autocasting.h"
#include "core/src/profiler/profile_log.h"
#include "ops/fuse/cpu/fused_program.h"
#include "ops/support/rules.h"
#include "ops/transforms/calls.h"
#include "plan.h"
#include "tenon/autograd.h"
#include "tracing_device.h"

namespace tenon {
namespace {

using fusion::Plan;
using fusion::Program;
using PlanRef = detail::Ref<Plan>;

TensorSpec output_spec(TensorList arguments, const Program& program, size_t output) {
  const fusion::Product& product = program.products[output];
  // Member by member, since braces would first zero the whole struct.
  TensorSpec spec;
  spec.sizes.append(product.sizes);
  spec.dtype = product.dtype;
  const DimVector order = fusion::walking_order(program.passes[product.pass], arguments);
  if (!order.empty()) spec.strides = fusion::product_strides(product, order);
  return spec;
}

// Numbers, and other 0-dimensional tensors on the CPU, go with any device.
bool follows_others(const Tensor& argument) { return argument.is_cpu() && argument.dim() == 0; }

Device device_of(TensorList arguments) {
  const auto* const deciding = std::ranges::find_if_not(arguments, follows_others);
  return deciding == arguments.end() ? kCPU : deciding->device();
}

fusion::ProgramDriver driver_of(Device device) {
  return detail::backend_of(device.type()).service<fusion::ProgramDriver>();
}

bool runs_fused(TensorList arguments) {
  const Device device = device_of(arguments);
  return driver_of(device) != nullptr && std::ranges::all_of(arguments, [&](const Tensor& argument) {
           return follows_others(argument) || (argument.device() == device && argument.numel() > 0);
         });
}

void run_forward(TensorList outputs, TensorList arguments, const Program& program) {
  detail::SmallVector<Tensor, 4> products = outputs;
  products.resize(program.products.size());
  driver_of(outputs[0].device())(outputs[0].device(), program, arguments, products.data());
}

// Runs the function again with its operators recorded, so that the gradients have a graph of their own.
void unfused_backward(const Plan& plan, TensorList saved, BackwardPass& pass, bool create_graph) {
  TENON_CHECK(plan.is_current(saved),
              "a second derivative calls the fused function again, but a variable that it reads has changed "
              "since the forward pass; pass that value as an argument");
  autograd::variable_list arguments = saved.vec();
  autograd::variable_list wanted;
  for (size_t i = 0; i < arguments.size(); ++i) {
    // A node for each argument, since one may be the same as another, or computed from it.
    if (arguments[i].requires_grad()) arguments[i] = detail::as_variable(arguments[i]);
    if (pass.needs(i)) wanted.push_back(arguments[i]);
  }
  const std::vector<Tensor> results = plan.call_unfused(arguments);
  autograd::variable_list outputs;
  autograd::variable_list output_grads;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!pass.has_grad(i)) continue;
    outputs.push_back(results[i]);
    output_grads.push_back(pass.grad(i));
  }
  const autograd::variable_list grads = autograd::grad(outputs, wanted, output_grads, /*retain_graph=*/true,
                                                       create_graph, /*allow_unused=*/true);
  for (size_t i = 0, next = 0; i < arguments.size(); ++i) {
    if (pass.needs(i)) pass.set(i, grads[next++]);
  }
}

// The program computes the forward values again, which is cheaper than keeping them in memory.
void fused_backward(Plan& plan, detail::SmallVector<Tensor, 8>& inputs, BackwardPass& pass) {
  const size_t argument_count = inputs.size();
  const Device device = device_of(inputs);
  detail::SmallVector<bool, 8> flows;
  for (size_t i = 0; i < argument_count; ++i) flows.push_back(pass.needs(i));
  for (size_t i = 0; i < plan.forward().results.size(); ++i) {
    flows.push_back(pass.has_grad(i));
    inputs.push_back(pass.has_grad(i) ? pass.grad(i) : Tensor());
  }
  const Program& program = plan.backward(flows);
  detail::SmallVector<Tensor, 8> products(program.products.size());
  {
    const detail::ProfileKernel profile(device);
    driver_of(device)(device, program, inputs, products.data());
  }
  for (size_t i = 0; i < argument_count; ++i) {
    const int32_t slot = program.results[i];
    if (slot == fusion::kNone) {
      pass.set(i, {});
    } else {
      pass.set(i, slot < program.input_count ? inputs[slot] : products[slot - program.input_count]);
    }
  }
}

Backward gradient_rule(Recorder& recorder, TensorList arguments, Plan* plan) {
  detail::SmallVector<Saved, 6> tickets;
  for (const Tensor& argument : arguments) tickets.push_back(recorder.save(argument));
  for (size_t i = 0; i < plan->forward().results.size(); ++i) {
    if (!plan->is_differentiable(i)) recorder.mark_non_differentiable(i);
  }
  return [plan = PlanRef::share(plan), tickets](BackwardPass& pass) {
    // Second derivatives and the transforms both need the single operators.
    const bool create_graph = GradMode::is_enabled();
    const AutoGradMode unfused(create_graph || detail::is_transforming());
    detail::SmallVector<Tensor, 8> saved;
    for (const Saved ticket : tickets) saved.push_back(pass[ticket]);
    GradMode::is_enabled() ? unfused_backward(*plan, saved, pass, create_graph)
                           : fused_backward(*plan, saved, pass);
  };
}

template <class Result>
using FusedOp = Op<Result(TensorList, Plan*)>;

template <class Result>
FusedOp<Result> declare(const char* name, decltype(FusedOp<Result>::Declaration::shape) shape) {
  const FusedOp<Result> op({.name = name,
                            .arguments = {"arguments", "plan"},
                            .traits = {.pointwise = true},
                            .shape = shape,
                            .reference =
                                [](TensorList arguments, Plan* plan) {
                                  detail::Outputs outputs = TensorList(plan->call_unfused(arguments));
                                  return detail::Results<Result>::take(outputs);
                                },
                            .gradient = gradient_rule});
  for (int type = 0; type < detail::kMaxDeviceTypes; ++type) {
    op.add_kernel(static_cast<DeviceType>(type), kAllDtypes,
                  [](Result& outputs, TensorList arguments, Plan* plan) {
                    run_forward(outputs, arguments, plan->forward());
                  });
  }
  return op;
}

// The operators are declared on first use, so that a program which fuses nothing links none of this. One
// result has an operator of its own, since the lists are a good part of the cost of a small call.
std::vector<Tensor> call_fused(TensorList arguments, Plan* plan) {
  static const auto one = declare<Tensor>("fuse::call", [](TensorList inputs, Plan* called) {
    return output_spec(inputs, called->forward(), 0);
  });
  static const auto several =
      declare<std::vector<Tensor>>("fuse::call_several", [](TensorList inputs, Plan* called) {
        std::vector<TensorSpec> specs(called->forward().results.size());
        for (size_t i = 0; i < specs.size(); ++i) specs[i] = output_spec(inputs, called->forward(), i);
        return specs;
      });
  if (plan->forward().results.size() > 1) return several(arguments, plan);
  std::vector<Tensor> results(1);
  results[0] = one(arguments, plan);
  return results;
}

}  // namespace

/// The most recently used plans of a function, the latest first.
class detail::FusedFunction::Plans {
 public:
  PlanRef find(const std::string& fingerprint) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(plans_, [&](const PlanRef& plan) { return plan->fingerprint() == fingerprint; });
    if (found == plans_.end()) return {};
    std::rotate(plans_.begin(), found, found + 1);
    return plans_.front();
  }

  void add(PlanRef plan) {
    const std::lock_guard lock(mutex_);
    if (plans_.size() == kCapacity) plans_.pop_back();
    plans_.insert(plans_.begin(), std::move(plan));
  }

 private:
  static constexpr size_t kCapacity = 64;

  std::mutex mutex_;
  std::vector<PlanRef> plans_;
};

detail::FusedFunction::FusedFunction(std::shared_ptr<const void> function)
    : function_(std::move(function)), plans_(std::make_shared<Plans>()) {
  // Only now, so that a program which fuses nothing does not link the CPU's interpreter.
  static std::once_flag offered;
  std::call_once(offered, [] { backend_of(kCPU).offer<fusion::ProgramDriver>(cpu::run_fused); });
}

Tensor detail::FusedFunction::argument(const Scalar& number) { return wrap_number(number); }

std::vector<Tensor> detail::FusedFunction::operator()(const Caller& caller, TensorList arguments) const {
  // A plan serves with autocast and without, and computes 16-bit floats in float32 anyway.
  const NoAutocast no_autocast;
  PlanRef plan;
  try {
    TENON_CHECK(plans_, "this fused function has been moved from, so it can no longer be called");
    for (const Tensor& argument : arguments) {
      TENON_CHECK(argument.defined(), "argument {} is an undefined tensor", &argument - arguments.data());
    }
    // Inside another fused function, this one becomes a part of it. A transform needs the single operators.
    if (fusion::RecordTerms::is_active() || is_transforming())
      return fusion::call_unfused(function_.get(), caller, arguments);
    PlanRef traced = PlanRef::make(function_, caller, arguments);
    plan = plans_->find(traced->fingerprint());
    if (!plan) {
      const ProfileScope profile(Activity::Operator, "fuse::trace", arguments);
      plan = std::move(traced);
      plan->compile_programs();
      plans_->add(plan);
    }
    if (!runs_fused(arguments)) return plan->call_unfused(arguments);
  } catch (...) {
    rethrow_in("fuse");
  }
  return call_fused(arguments, plan.get());
}

}  // namespace tenon
