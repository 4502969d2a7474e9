#pragma once

#include "tenon/detail/small_vector.h"
#include "tenon/operator.h"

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

  /// Every tensor among the arguments, in order, with lists spread out and absent ones included.
  SmallVector<Input, 6> inputs;

 protected:
  ~Call() = default;
};

}  // namespace tenon::detail
