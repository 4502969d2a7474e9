// What autograd knows of `vmap` and `jvp`, which ops/transforms defines. See docs/architecture.md.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "autograd/src/graph/graph.h"
#include "core/src/dispatch/dispatch.h"
#include "core/src/dispatch/interceptor.h"
#include "tenon/autocast.h"
#include "tenon/transform_rules.h"

namespace tenon::detail {

/// Whether a running transform keeps a tangent or a batch for the tensor's storage.
inline bool is_transformed(const Tensor& tensor) {
  return tensor.defined() && tensor.impl().storage->shadows;
}

/// A finished call of a Function, with its derivatives as functions of values.
struct CustomCall {
  /// From the saved tensors and one tensor for each output to one for each input, or the other way round.
  using Derivative = std::function<std::vector<Tensor>(TensorList saved, TensorList incoming)>;

  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> saved;
  Derivative backward;
  Derivative forward;
};

/// For a scope, operator calls start at `first`, and so pass by the interceptors that are newer.
class StartCallsAt {
 public:
  explicit StartCallsAt(Interceptor* first) : newest_(std::exchange(innermost_interceptor, first)) {}
  StartCallsAt(const StartCallsAt&) = delete;
  StartCallsAt& operator=(const StartCallsAt&) = delete;
  ~StartCallsAt() { innermost_interceptor = newest_; }

 private:
  Interceptor* newest_;
};

/// One running `vmap` or `jvp`. It does its own arithmetic with the older interceptors alone, so they nest.
class Transform : public Interceptor {
 public:
  Transform();
  ~Transform() override;

  /// The newest transform that is not newer than `from`, or null.
  static Transform* newest(Interceptor* from = innermost_interceptor);
  /// Whether a running transform has tangents that require grad, though their tensors may not.
  static bool needs_graph();

  /// Gives a Function's outputs the Function's own derivatives, here and in the older transforms.
  virtual void adopt(const CustomCall& call) = 0;

  /// If one of `inputs` varies in this transform, runs a Function's rule for batches and returns its results
  /// as those of one example, which also replace them in `saved`.
  using BatchRule = std::function<std::vector<Tensor>(const func::Batch&)>;
  virtual std::optional<std::vector<Tensor>> run_batch_rule(const BatchRule& /*rule*/, TensorList /*inputs*/,
                                                            std::vector<Tensor>& /*saved*/) {
    return std::nullopt;
  }

  /// Set while a Function's forward runs, since its tangents come from its rules and not from its operators.
  static constinit thread_local bool tangents_are_paused;

 protected:
  void adopt_in_older(const CustomCall& call) const;

  /// Checks and records a call as autograd would, but lets `compute` stand in for the kernel.
  using Compute = std::function<void(const Dispatch& checked, Outputs& outputs)>;
  static void record(const Operator& op, const Call& call, Outputs& outputs, const Compute& compute);
  static void record_in_place(const Operator& op, const Call& call, const std::function<void()>& write);
  /// Records a call likewise, and runs its reference in place of the kernel.
  static void record_reference(const Operator& op, const Call& call, Outputs& outputs);

  void note_recorded_tangents() { has_recorded_tangents_ = true; }

 private:
  Transform* previous_;
  bool has_recorded_tangents_ = false;
  /// Autocast has to come first, since a transform promises the dtypes that the shape rule gives.
  std::optional<AutocastGuard> autocast_;
};

/// The tangents of a function's outputs, from its backward function alone. That function is linear in its
/// incoming gradients, so its own backward pass is the forward derivative. An absent output gets none.
std::vector<Tensor> tangents_from_backward(ArrayRef<std::optional<OutputInfo>> outputs, TensorList tangents,
                                           bool records,
                                           const std::function<std::vector<Tensor>(TensorList)>& backward);

}  // namespace tenon::detail
