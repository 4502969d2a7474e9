// The unary operators and the activations. All that they are comes from their formulas.

#include "composed.h"
#include "ops/support/transform_rules.h"

namespace tenon {
namespace {

template <Domain kDomain, class... Constants>
TensorSpec unary_shape(const Tensor& self, Constants... /*constants*/) {
  if (kDomain == Domain::Floats) check_floating("self", self);
  TENON_CHECK(kDomain != Domain::Numbers || self.dtype() != kBool, "this operator is not defined for bools");
  return pointwise_spec(&self, kDomain == Domain::Reals ? real_dtype(self.dtype()) : self.dtype());
}

template <class Formula, class... Constants>
Tensor unary_reference(const Tensor& self, Constants... constants) {
  return composed::evaluate<Formula>(unary_shape<Formula::kTraits.domain>(self).dtype, self, constants...);
}

template <class... Constants>
TensorSpec backward_shape(const Tensor& grad, const Tensor& saved, Constants... /*constants*/) {
  check_floating("grad", grad);
  check_same_dtype("grad", grad, "saved", saved);
  check_sizes("saved", saved, grad.sizes());
  // The saved value leads, so that the gradient lies in memory as the activations do.
  return pointwise_spec({&saved, &grad}, grad.dtype());
}

template <class Formula, class... Constants>
Tensor backward_reference(const Tensor& grad, const Tensor& saved, Constants... constants) {
  return composed::evaluate<formula::BackwardOf<Formula>>(grad.dtype(), grad, saved, constants...)
      .to(grad)
      .expand_as(grad);
}

template <class... Constants>
Backward unary_gradient(Recorder& recorder, const Tensor& self, const FormulaTraits& traits,
                        const op::BinaryWith<Constants...>& backward, Constants... constants) {
  const Saves saves = traits.saves;
  Saved saved;
  if (saves == Saves::Input) saved = recorder.save(self);
  if (saves == Saves::Output) saved = recorder.save_output();
  return [saved, saves, linear = traits.linear_in_pieces, &backward, constants...](BackwardPass& pass) {
    const Tensor& grad = pass.grad();
    // Overwriting the incoming gradient spares the cache a third tensor.
    const bool owned = pass.owns_grad();
    const Tensor value = saves == Saves::Nothing ? grad : pass[saved];
    if (!owned || grad.strides() != value.strides()) {
      Tensor result = backward(grad, value, constants...);
      return pass.set(0, linear ? pass.without_curvature(std::move(result)) : std::move(result));
    }
    backward.in_place(grad, value, constants...);
    pass.set(0, grad);
  };
}

// What differs from formula to formula, so that the declarations are compiled once for each signature.
template <class... Constants>
struct UnaryParts {
  AutocastClass autocast;
  TensorSpec (*shape)(const Tensor&, Constants...);
  Tensor (*reference)(const Tensor&, Constants...);
  Backward (*gradient)(Recorder&, const Tensor&, Constants...);
  Tensor (*backward_reference)(const Tensor&, const Tensor&, Constants...);
  /// Null unless the slope is constant in pieces, so that the backward is linear and ignores the saved value.
  Tensor (*backward_tangent)(const Tangents&, const Tensor&, const Tensor&, Constants...) = nullptr;
};

template <class Formula, auto& kBackward, class... Constants>
UnaryParts<Constants...> parts_of(const op::UnaryWith<Constants...>& /*forward*/) {
  UnaryParts<Constants...> parts = {
      Formula::kTraits.autocast_to_float32 ? AutocastClass::Float32 : AutocastClass::Unchanged,
      unary_shape<Formula::kTraits.domain, Constants...>,
      Formula::kTraits.primitive ? nullptr : unary_reference<Formula, Constants...>,
      [](Recorder& recorder, const Tensor& self, Constants... constants) {
        return unary_gradient(recorder, self, Formula::kTraits, kBackward, constants...);
      },
      backward_reference<Formula, Constants...>};
  if constexpr (Formula::kTraits.linear_in_pieces) {
    parts.backward_tangent = [](const Tangents& tangents, const Tensor& grad, const Tensor& saved,
                                Constants... constants) {
      return kLinear<kBackward>(tangents, grad, saved, constants...);
    };
  }
  return parts;
}

// The gradient of a backward whose slope is a parabola in the saved output y, with the derivative
// `kOffset - 2y`. Networks that differentiate their outputs spend much of their time here.
template <const op::Binary& kBackward, int kOffset>
Backward parabola_gradient(Recorder& recorder, const Tensor& grad, const Tensor& output) {
  return [dy = recorder.save_for(1, grad), y = recorder.save(output)](BackwardPass& pass) {
    if (pass.needs(0)) pass.set(0, kBackward(pass.grad(), pass[y]));
    if (!pass.needs(1)) return;
    const Tensor centred = kOffset == 0 ? pass[y] : pass[y] - 0.5 * kOffset;
    pass.set(1, op::addcmul(wrap_number(0), pass.grad() * pass[dy], centred, -2));
  };
}

template <class... Constants>
typename op::BinaryWith<Constants...>::Gradient gradient_of(const op::BinaryWith<Constants...>& backward) {
  if constexpr (sizeof...(Constants) == 0) {
    if (&backward == &op::tanh_backward) return parabola_gradient<op::tanh_backward, 0>;
    if (&backward == &op::sigmoid_backward) return parabola_gradient<op::sigmoid_backward, 1>;
  }
  return kThroughReference;
}

template <class... Constants>
[[gnu::noinline]] void declare(const char* name, op::UnaryWith<Constants...>& forward,
                               op::BinaryWith<Constants...>& backward, const UnaryParts<Constants...>& parts,
                               std::initializer_list<const char*> constants = {}) {
  std::vector<std::string> arguments = {"self"};
  arguments.insert(arguments.end(), constants.begin(), constants.end());
  forward.declare({.name = name,
                   .arguments = arguments,
                   .traits = {.pointwise = true, .autocast = parts.autocast},
                   .shape = parts.shape,
                   .reference = parts.reference,
                   .gradient = parts.gradient});
  arguments[0] = "saved";
  arguments.insert(arguments.begin(), "grad");
  backward.declare({.name = std::string(name) + "_backward",
                    .arguments = arguments,
                    .traits = {.pointwise = true},
                    .shape = backward_shape<Constants...>,
                    .reference = parts.backward_reference,
                    .gradient = gradient_of<Constants...>(backward)});
  backward.add_tangent_rule(parts.backward_tangent);
}

}  // namespace

#define TENON_DECLARE_WITH(name, Formula, ...)            \
  declare("tenon::" #name, op::name, op::name##_backward, \
          parts_of<formula::Formula, op::name##_backward>(op::name), {__VA_ARGS__});
#define TENON_DECLARE(name, Formula) TENON_DECLARE_WITH(name, Formula, )

void declare_unary() {
  TENON_FOR_EACH_UNARY_OP(TENON_DECLARE);
  TENON_DECLARE(silu, Silu);
  TENON_DECLARE(gelu, Gelu);
  TENON_DECLARE(gelu_tanh, GeluTanh);
  TENON_DECLARE(log_sigmoid, LogSigmoid);
  TENON_DECLARE(hardsigmoid, Hardsigmoid);
  TENON_DECLARE(hardswish, Hardswish);
  TENON_DECLARE(logit, Logit);
  TENON_DECLARE(cube, Cube);
  TENON_DECLARE_WITH(huber, Huber, "delta");
  TENON_DECLARE_WITH(leaky_relu, LeakyRelu, "negative_slope");
  TENON_DECLARE_WITH(elu, Elu, "alpha", "scale", "input_scale");
  TENON_DECLARE_WITH(softplus, Softplus, "beta", "threshold");
  TENON_DECLARE_WITH(clamp, Clamp, "min", "max");
  TENON_DECLARE_WITH(hardtanh, Hardtanh, "min_val", "max_val");
  TENON_DECLARE_WITH(hardshrink, Hardshrink, "lambd");
  TENON_DECLARE_WITH(softshrink, Softshrink, "lambd");
  TENON_DECLARE_WITH(threshold, Threshold, "threshold", "value");
  TENON_DECLARE_WITH(nan_to_num, NanToNum, "nan", "posinf", "neginf");
}

#define TENON_DEFINE_METHODS(name, Formula)               \
  Tensor Tensor::name() const { return op::name(*this); } \
  Tensor& Tensor::name##_() const { return in_place(op::name, *this); }
TENON_FOR_EACH_UNARY_OP(TENON_DEFINE_METHODS)

Tensor Tensor::square() const { return pow(2); }
Tensor& Tensor::square_() const { return pow_(2); }

Tensor Tensor::round(int64_t decimals) const {
  if (decimals == 0) return round();
  TENON_CHECK(is_floating_point(), "round: rounding to decimals needs a floating-point tensor, got {}",
              dtype());
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor x = widen(*this);
  return (decimals > 0 ? (x * scale).round() / scale : (x / scale).round() * scale).to(dtype());
}

Tensor& Tensor::round_(int64_t decimals) const {
  return overwrite("round_", *this, [&](const Tensor& old) { return old.round(decimals); });
}

}  // namespace tenon
