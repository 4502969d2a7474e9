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

/// The programs of a function for arguments of certain shapes and dtypes. The shapes are the real ones, so a
/// function may ask for them.
class Plan final : public detail::RefCounted {
 public:
  /// Traces the function and its gradient. Throws if either cannot be fused.
  Plan(std::shared_ptr<const void> function, const Caller& caller, TensorList arguments);

  /// Whether tracing with these, in this thread's grad mode, would give this plan again.
  bool serves(const Caller& caller, TensorList arguments) const;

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
  struct Signature {
    std::vector<int64_t> sizes;
    Dtype dtype;
    bool is_number;
    bool differentiated;
    int64_t number_bits;  // only if the function reads its numbers
  };

  void trace_forward(TensorList arguments);
  Program trace_backward(ArrayRef<bool> flows);

  std::shared_ptr<const void> function_;
  const Caller& caller_;
  bool grad_enabled_;
  std::vector<Signature> signatures_;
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
