// Forward-mode differentiation: each operator's tangents are computed right after its results.
#pragma once

#include "autograd/src/call/transform.h"
#include "shadows.h"

namespace tenon::detail {

class ForwardMode final : public Transform {
 public:
  /// Gives the tensor's elements a tangent, which every view of them then sees.
  void set_tangent(const Tensor& tensor, const Tensor& tangent);
  /// Undefined if the tensor has none.
  Tensor tangent_of(const Tensor& tensor) const;

 private:
  bool intercept(const Operator& op, const Call& call, Outputs* outputs) override;
  void adopt(const CustomCall& call) override;

  bool has_tangent(const Tensor& tensor) const;
  void copy(const Operator& op, const Call& call);
  Tensor pointwise_tangent(const Operator& op, const Call& call, const Tensor& output) const;
  Outputs tangents_from_gradient_rule(const Operator& op, const Call& call, TensorList outputs) const;
  void attach(TensorList outputs, TensorList tangents);

  Shadows tangents_{{}};
};

}  // namespace tenon::detail
