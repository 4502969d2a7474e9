// Ways to repeat and to differentiate a call, which the transforms share.
#pragma once

#include <vector>

#include "tenon/detail/call.h"

namespace tenon::detail {

/// Of the calls in place, a transform handles only `copy_`. It declines the others, once they have passed
/// their checks, and they come back as an ordinary call and a copy.
bool stays_in_place(const Operator& op, const Call& call);

/// Makes the same call with other tensors, which are given in the order of the call's inputs.
Outputs call_with(const Operator& op, const Call& call, TensorList inputs);

/// The same values with a node of their own, so that a gradient for them counts only their later uses.
Tensor as_variable(const Tensor& tensor);

/// Marks the call of the function that `func::grad` or `jacrev` differentiates. Code inside it has to expect
/// a second derivative.
class InsideGrad {
 public:
  InsideGrad() { ++depth_; }
  InsideGrad(const InsideGrad&) = delete;
  InsideGrad& operator=(const InsideGrad&) = delete;
  ~InsideGrad() { --depth_; }

  static bool is_active() { return depth_ > 0; }

 private:
  static constinit thread_local int depth_;
};

/// The gradients of `variables`, given those of `outputs`. One that nothing depends on is undefined.
std::vector<Tensor> pull_back(TensorList outputs, TensorList variables, TensorList gradients,
                              bool retain_graph, bool create_graph);

}  // namespace tenon::detail
