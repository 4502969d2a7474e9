#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "program.h"
#include "tenon/fuse.h"
#include "watchers.h"

namespace tenon::fusion {

using Caller = detail::FusedFunction::Caller;

/// Calls the function itself, operator by operator.
std::vector<Tensor> call_unfused(const void* function, const Caller& caller, TensorList arguments);

/// The trace of one call, and the programs that are compiled from it. The shapes are the real ones, so a
/// function may ask for them.
///
/// Every call is traced, since the function may read variables that have changed. Only compiling is saved, by
/// using an earlier plan with the same fingerprint.
class Plan final : public detail::RefCounted {
 public:
  /// Traces the function in this thread's grad mode. Throws if it cannot be fused.
  Plan(std::shared_ptr<const void> function, const Caller& caller, TensorList arguments);

  /// Equal for two plans that compute the same, forward and backward.
  const std::string& fingerprint() const { return fingerprint_; }
  /// Whether the function, called now, would still compute what this plan does.
  bool is_current(TensorList arguments) const {
    return Plan(function_, caller_, arguments).fingerprint_ == fingerprint_;
  }
  /// The functions below need this first. Throws if the gradient cannot be fused.
  void compile_programs();

  /// Its inputs are the arguments.
  const Program& forward() const { return forward_; }
  bool is_differentiable(size_t output) const { return outputs_[output].requires_grad(); }
  /// Its inputs are the arguments and then the outputs' gradients, and its results the arguments' gradients.
  /// `flows` says, in the order of those inputs, which arguments want a gradient and which outputs have one.
  const Program& backward(ArrayRef<bool> flows);

  std::vector<Tensor> call_unfused(TensorList arguments) const {
    return fusion::call_unfused(function_.get(), caller_, arguments);
  }

 private:
  /// Returns whether the backward pass would run a user's code.
  bool trace_forward(TensorList arguments);
  std::vector<WantedResult> trace_backward(ArrayRef<bool> flows);
  /// Those of a backward pass through every output to every argument. Empty if there is none.
  detail::SmallVector<bool, 8> all_flows() const;

  std::shared_ptr<const void> function_;
  const Caller& caller_;
  std::string fingerprint_;
  std::vector<WantedResult> results_;
  Program forward_;

  // The traced graph is kept, to go back through it again when another set of gradients is asked for.
  std::mutex mutex_;
  Terms terms_;
  OwnStorages own_storages_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::map<std::string, Program, std::less<>> backward_;  // by the bytes of `flows`
};

}  // namespace tenon::fusion
