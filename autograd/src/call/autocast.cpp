#include <algorithm>
#include <bit>
#include <unordered_map>

#include "autocasting.h"
#include "autograd/src/graph/graph_ops.h"
#include "core/src/dispatch/dispatch.h"
#include "core/src/tensor/raw_tensor.h"
#include "tenon/grad_mode.h"
#include "transform.h"
#include "watcher.h"

namespace tenon {
namespace detail {

constinit thread_local AutocastScope* active_autocast = nullptr;

/// Converts each call's arguments as its operator's class says, except those that it writes. It keeps the
/// 16-bit values of each weight, so that a weight that is used many times is converted and saved once.
struct AutocastScope final : Interceptor {
  struct Lowered {
    Tensor weight;
    uint64_t serial;
    uint64_t version;
    Layout layout;
    Tensor values;

    bool is_current() const {
      const TensorImpl& impl = weight.impl();
      return impl.storage->serial() == serial && impl.storage->version() == version &&
             weight.sizes() == layout.sizes && weight.strides() == layout.strides &&
             impl.layout.offset == layout.offset && values.impl().storage->version() == 0;
    }
  };

  explicit AutocastScope(Dtype dtype) : dtype(dtype) {}

  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override {
    if (active_autocast != this) return next(op, call, outputs);
    const auto given = call.tensors();
    const AutocastAs cast(outputs != nullptr ? op.traits().autocast : AutocastClass::Unchanged, given);
    if (std::ranges::none_of(given, [&](const Tensor* tensor) { return cast.converts(*tensor); }))
      return next(op, call, outputs);

    SmallVector<Tensor, 6> tensors;
    for (const Call::Input& input : call.inputs)
      tensors.push_back(is_written(op.record(), input) ? *input.tensor : cast(*input.tensor));
    const auto forward = [&](const Call& converted) { next(op, converted, outputs); };
    with_inputs(op, call, tensors, std::cref(forward));
    return true;
  }

  const Tensor& values_of(const Tensor& weight) {
    const TensorImpl& impl = weight.impl();
    if (const auto found = lowered.find(&impl); found != lowered.end() && found->second.is_current())
      return found->second.values;
    // A long scope may see many leaves come and go.
    if (std::has_single_bit(lowered.size())) {
      std::erase_if(lowered, [](const auto& entry) { return entry.second.weight.impl().use_count() == 1; });
    }
    const NoGradGuard no_grad;
    Lowered fresh = {weight, impl.storage->serial(), impl.storage->version(), impl.layout,
                     graph_ops.convert(weight, weight.device(), dtype)};
    return lowered.insert_or_assign(&impl, std::move(fresh)).first->second.values;
  }

  // Each use gets a node of its own, as from a conversion of its own. So the gradients add up in float32,
  // and no bit depends on what was kept.
  Tensor lower(const Tensor& weight) {
    Tensor result = alias(values_of(weight));
    if (GradMode::is_enabled()) announce(pass_gradient_through("to", result, edge_of(weight)));
    return result;
  }

  Dtype dtype;
  /// A watcher that began later, such as a recomputation or a capture, has to see each conversion itself.
  Watcher* watcher = innermost_watcher;
  std::unordered_map<const TensorImpl*, Lowered> lowered;
};

namespace {

bool is_eligible(const Tensor& tensor) {
  return tensor.defined() && tensor.is_floating_point() && tensor.dtype() != kFloat64;
}

}  // namespace

void AutocastAs::choose_dtype(AutocastClass kind, ArrayRef<const Tensor*> arguments) {
  if (kind == AutocastClass::Lower) dtype_ = scope_->dtype;
  if (kind == AutocastClass::Float32) dtype_ = kFloat32;
  if (kind != AutocastClass::Widest) return;
  for (const Tensor* argument : arguments) {
    if (is_eligible(*argument)) dtype_ = promote_types(dtype_.value_or(argument->dtype()), argument->dtype());
  }
}

bool AutocastAs::converts(const Tensor& argument) const {
  return dtype_ && is_eligible(argument) && argument.dtype() != *dtype_;
}

Tensor AutocastAs::operator()(const Tensor& argument) const {
  if (!dtype_ || !converts(argument)) return argument;
  const bool is_weight = argument.requires_grad() && argument.is_leaf() && !is_transformed(argument);
  if (is_weight && dtype_ == scope_->dtype && scope_->watcher == innermost_watcher)
    return scope_->lower(argument);
  return graph_ops.convert(argument, argument.device(), *dtype_);
}

}  // namespace detail

AutocastGuard::AutocastGuard(Dtype dtype) : previous_(detail::active_autocast) {
  TENON_CHECK(dtype == kBFloat16 || dtype == kFloat16 || dtype == kFloat32,
              "AutocastGuard: the dtype must be bfloat16, float16, or float32 for no autocast, got {}",
              dtype);
  if (dtype != kFloat32) scope_ = std::make_unique<detail::AutocastScope>(dtype);
  detail::active_autocast = scope_.get();
}

AutocastGuard::~AutocastGuard() { detail::active_autocast = previous_; }

Dtype autocast_dtype() { return detail::active_autocast ? detail::active_autocast->dtype : kFloat32; }

}  // namespace tenon
