// The functions in front of the activations' operators, which unary.cpp declares from their formulas.

#include <cfloat>

#include "binary.h"

namespace tenon {
namespace {

TensorSpec prelu_shape(const Tensor& self, const Tensor& weight) {
  check_floating("self", self);
  check_same_dtype("self", self, "weight", weight);
  const int64_t channels = self.dim() > 1 ? self.size(1) : 1;
  TENON_CHECK(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
              "needs one weight, or one for each of the {} channels of shape {}, got shape {}", channels,
              self.sizes(), weight.sizes());
  return pointwise_spec(&self, self.dtype());
}

Backward prelu_gradient(Recorder& recorder, const Tensor& self, const Tensor& weight) {
  return [self = recorder.save(self), weight = recorder.save(weight)](BackwardPass& pass) {
    const Tensor x = pass[self];
    const Tensor slopes = slopes_for(x, pass[weight]);
    const Tensor grad = pass.without_curvature(pass.grad());
    const Tensor positive = x > 0;
    if (pass.needs(0)) pass.set(0, grad * where(positive, 1, slopes));
    if (pass.needs(1))
      pass.set(1, where(positive, 0, grad * x).sum_to_size(slopes.sizes()).reshape(pass.input_sizes(1)));
  };
}

const op::Unary& gelu_of(std::string_view approximate) {
  TENON_CHECK(approximate == "none" || approximate == "tanh",
              R"(gelu: approximate must be "none" or "tanh", got "{}")", approximate);
  return approximate == "none" ? op::gelu : op::gelu_tanh;
}

// Integers are clamped, to bounds that are integers too.
std::pair<Scalar, Scalar> hardtanh_bounds(const Tensor& self, const Scalar& min, const Scalar& max) {
  return named("hardtanh", [&] {
    TENON_CHECK(self.dtype() != kBool, "this operator is not defined for bools");
    TENON_CHECK(!(min.toDouble() > max.toDouble()), "the minimum {} must not be above the maximum {}", min,
                max);
    TENON_CHECK(self.dtype() != kUInt8 || min.toLong() >= 0,
                "the bounds for a uint8 tensor must not be negative, got a minimum of {}", min);
    const auto held = [&](const Scalar& bound) {
      return number_in(self.dtype(), self.is_floating_point() ? bound : bound.toLong());
    };
    return std::pair(held(min), held(max));
  });
}

double largest(Dtype dtype) {
  if (dtype == kFloat16) return 65504;
  if (dtype == kBFloat16) return 0x1.FEp127;
  return dtype == kFloat32 ? FLT_MAX : DBL_MAX;
}

TensorSpec add_relu_shape(const Tensor& a, const Tensor& b) {
  check_floating("self", a);
  check_same_dtype("self", a, "other", b);
  check_sizes("other", b, a.sizes());
  return pointwise_spec({&a, &b}, a.dtype());
}

Tensor add_relu_reference(const Tensor& a, const Tensor& b) { return (a + b).relu(); }

Backward add_relu_gradient(Recorder& recorder, const Tensor& /*a*/, const Tensor& /*b*/) {
  return [output = recorder.save_output()](BackwardPass& pass) {
    const Tensor grad = through_activation(pass, op::relu_backward, pass[output]);
    pass.set(0, grad);
    pass.set(1, grad);
  };
}

}  // namespace

Tensor slopes_for(const Tensor& self, const Tensor& weight) {
  return along_dim(weight, self.dim() > 1 ? 1 : 0, self.dim());
}

Tensor through_activation(BackwardPass& pass, const op::Binary& backward, const Tensor& saved) {
  if (!pass.owns_grad() || pass.grad().strides() != saved.strides()) {
    const Tensor grad = backward(pass.grad(), saved);
    return &backward == &op::relu_backward ? pass.without_curvature(grad) : grad;
  }
  backward.in_place(pass.grad(), saved);
  return pass.grad();
}

const ActivationOps& ops_of(Activation activation) {
  static constexpr ActivationOps kOps[] = {{op::relu, op::relu_backward, FormulaId::Relu, false},
                                           {op::gelu, op::gelu_backward, FormulaId::Gelu, true},
                                           {op::gelu_tanh, op::gelu_tanh_backward, FormulaId::GeluTanh, true},
                                           {op::silu, op::silu_backward, FormulaId::Silu, true},
                                           {op::sigmoid, op::sigmoid_backward, FormulaId::Sigmoid, false},
                                           {op::tanh, op::tanh_backward, FormulaId::Tanh, false}};
  const auto index = static_cast<size_t>(activation);
  TENON_CHECK(index < std::size(kOps), "{} is not a valid Activation value", index);
  return kOps[index];
}

void declare_activations() {
  declare_binary(op::add_relu, "tenon::add_relu", add_relu_shape, add_relu_reference, add_relu_gradient,
                 AutocastClass::Widest);
  op::prelu.declare({
      .name = "tenon::prelu",
      .arguments = {"self", "weight"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = prelu_shape,
      .reference = [](const Tensor& self,
                      const Tensor& weight) { return self * where(self > 0, 1, slopes_for(self, weight)); },
      .gradient = prelu_gradient,
  });
}

Tensor Tensor::prelu(const Tensor& weight) const { return op::prelu(*this, weight); }

Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope) {
  return op::leaky_relu(self, negative_slope.toDouble());
}
Tensor& leaky_relu_(const Tensor& self, const Scalar& negative_slope) {
  return in_place(op::leaky_relu, self, negative_slope.toDouble());
}

Tensor elu(const Tensor& self, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  return op::elu(self, alpha.toDouble(), scale.toDouble(), input_scale.toDouble());
}
Tensor& elu_(const Tensor& self, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  return in_place(op::elu, self, alpha.toDouble(), scale.toDouble(), input_scale.toDouble());
}

Tensor gelu(const Tensor& self, std::string_view approximate) { return gelu_of(approximate)(self); }
Tensor& gelu_(const Tensor& self, std::string_view approximate) {
  return in_place(gelu_of(approximate), self);
}
Tensor silu(const Tensor& self) { return op::silu(self); }
Tensor& silu_(const Tensor& self) { return in_place(op::silu, self); }
Tensor log_sigmoid(const Tensor& self) { return op::log_sigmoid(self); }

Tensor softplus(const Tensor& self, const Scalar& beta, const Scalar& threshold) {
  return op::softplus(self, beta.toDouble(), threshold.toDouble());
}

Tensor hardtanh(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  const auto [min, max] = hardtanh_bounds(self, min_val, max_val);
  return self.is_floating_point() ? op::hardtanh(self, min.toDouble(), max.toDouble()) : self.clamp(min, max);
}
Tensor& hardtanh_(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  const auto [min, max] = hardtanh_bounds(self, min_val, max_val);
  return self.is_floating_point() ? in_place(op::hardtanh, self, min.toDouble(), max.toDouble())
                                  : self.clamp_(min, max);
}

Tensor Tensor::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  if (!is_floating_point()) return clone();
  return op::nan_to_num(*this, nan.value_or(0), posinf.value_or(largest(dtype())),
                        neginf.value_or(-largest(dtype())));
}
Tensor& Tensor::nan_to_num_(std::optional<double> nan, std::optional<double> posinf,
                            std::optional<double> neginf) const {
  return overwrite("nan_to_num_", *this,
                   [&](const Tensor& old) { return old.nan_to_num(nan, posinf, neginf); });
}

Tensor add_relu(const Tensor& self, const Tensor& other) { return op::add_relu(self, other); }

}  // namespace tenon
