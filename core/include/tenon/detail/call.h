#pragma once

#include <functional>

#include "tenon/detail/small_vector.h"
#include "tenon/operator.h"

namespace tenon {
class BackwardPass;
class Recorder;
namespace func {
class Batch;
class Tangents;
}  // namespace func
}  // namespace tenon

namespace tenon::detail {

using Specs = SmallVector<TensorSpec, 1>;
using Outputs = SmallVector<Tensor, 3>;

/// One call of an operator with the types of its arguments hidden, so that the dispatcher is compiled once.
class Call {
 public:
  struct Input {
    const Tensor* tensor;
    uint8_t argument;  // its position in the signature
    bool optional;
  };

  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // Each applies one of the operator's functions to the arguments.
  virtual void apply_shape_rule(ErasedFunction rule, Specs& specs) const = 0;
  virtual void apply_kernel(ErasedFunction kernel, Outputs& outputs) const = 0;
  virtual void apply_reference(ErasedFunction reference, Outputs& outputs) const = 0;
  virtual double apply_flop_count(ErasedFunction count) const = 0;
  virtual std::function<void(BackwardPass&)> apply_gradient_rule(ErasedFunction rule,
                                                                 Recorder& recorder) const = 0;
  virtual void apply_rule(ErasedFunction rule, const func::Batch& batch, Outputs& outputs) const = 0;
  virtual void apply_rule(ErasedFunction rule, const func::Tangents& tangents, Outputs& outputs) const = 0;

  /// Hands `use` the same call with other tensors, which are given as one list for each argument.
  virtual void with_tensors(const TensorList* tensors, const std::function<void(const Call&)>& use) const = 0;

  /// Copies of the arguments, or nothing if one of them may borrow memory, hide a tensor or not be copyable.
  virtual std::optional<std::vector<Value>> box() const = 0;

  SmallVector<const Tensor*, 6> tensors() const {
    SmallVector<const Tensor*, 6> all;
    for (const Input& input : inputs) all.push_back(input.tensor);
    return all;
  }

  /// Every tensor among the arguments, in order, with lists spread out and absent ones included.
  SmallVector<Input, 6> inputs;

 protected:
  ~Call() = default;
};

/// A call that owns its arguments, and so can outlive the function that made it.
struct OwnedCall {
  const Operator* op = nullptr;
  std::vector<Value> arguments = {};
  bool in_place = false;
};

}  // namespace tenon::detail
