// The unary operators. All that they are comes from their formulas.

#include "formulas.h"
#include "rules.h"

namespace tenon {
namespace {

// A formula's value type for whole tensors. Evaluating a formula on it composes the operator from others.
struct Composed {
  Tensor value;

  Composed(Tensor tensor) : value(std::move(tensor)) {}
  explicit Composed(const Scalar& number) : value(wrap_number(number)) {}
  Composed operator-() const { return value.neg(); }
};

#define TENON_COMPOSED_OPERATOR(symbol, name)                                       \
  [[maybe_unused]] Composed operator symbol(const Composed& a, const Composed& b) { \
    return a.value.name(b.value);                                                   \
  }
TENON_FOR_EACH_OPERATOR_SYMBOL(TENON_COMPOSED_OPERATOR)
#define TENON_COMPOSED_FUNCTION(name, Formula) \
  [[maybe_unused]] Composed name(const Composed& x) { return x.value.name(); }
TENON_FOR_EACH_UNARY_OP(TENON_COMPOSED_FUNCTION)

Composed select(const Composed& condition, const Composed& a, const Composed& b) {
  return where(condition.value, a.value, b.value);
}

template <class Formula>
TensorSpec unary_shape(const Tensor& self) {
  constexpr Domain kDomain = Formula::kTraits.domain;
  TENON_CHECK(kDomain != Domain::Numbers || self.dtype() != kBool, "it is not defined for bools");
  return pointwise_spec(&self, kDomain == Domain::Reals ? real_dtype(self.dtype()) : self.dtype());
}

template <class Formula>
Tensor unary_reference(const Tensor& self) {
  const Dtype dtype = unary_shape<Formula>(self).dtype;
  return Formula::forward(Composed(self.to(detail::widened(dtype)))).value.to(dtype);
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& saved) {
  check_floating("grad", grad);
  check_same_dtype("grad", grad, "saved", saved);
  check_sizes("saved", saved, grad.sizes());
  // The saved value leads, so that the gradient lies in memory as the activations do.
  return pointwise_spec({&saved, &grad}, grad.dtype());
}

template <class Formula>
Tensor backward_reference(const Tensor& grad, const Tensor& saved) {
  return Formula::backward(Composed(widen(grad)), Composed(widen(saved))).value.to(grad).expand_as(grad);
}

Backward unary_gradient(Recorder& recorder, const Tensor& self, Saves saves, const op::Binary& backward) {
  Saved saved;
  if (saves == Saves::Input) saved = recorder.save(self);
  if (saves == Saves::Output) saved = recorder.save_output();
  return [saved, saves, &backward](BackwardPass& pass) {
    const Tensor& grad = pass.grad();
    // Overwriting the incoming gradient spares the cache a third tensor.
    const bool owned = pass.owns_grad();
    const Tensor value = saves == Saves::Nothing ? grad : pass[saved];
    if (!owned || grad.strides() != value.strides()) return pass.set(0, backward(grad, value));
    backward.in_place(grad, value);
    pass.set(0, grad);
  };
}

template <class Formula, op::Unary& kForward, op::Binary& kBackward>
void declare(const std::string& name) {
  kForward.declare({
      .name = name,
      .arguments = {"self"},
      .traits = {.pointwise = true},
      .shape = unary_shape<Formula>,
      .reference = Formula::kTraits.primitive ? nullptr : unary_reference<Formula>,
      .gradient =
          [](Recorder& recorder, const Tensor& self) {
            return unary_gradient(recorder, self, Formula::kTraits.saves, kBackward);
          },
  });
  kBackward.declare({
      .name = name + "_backward",
      .arguments = {"grad", "saved"},
      .traits = {.pointwise = true},
      .shape = backward_shape,
      .reference = backward_reference<Formula>,
      .gradient = kThroughReference,
  });
}

}  // namespace

void declare_unary(){
#define TENON_DECLARE(name, Formula) \
  declare<formula::Formula, op::name, op::name##_backward>("tenon::" #name);
    TENON_FOR_EACH_UNARY_OP(TENON_DECLARE)}

#define TENON_DEFINE_METHODS(name, Formula)               \
  Tensor Tensor::name() const { return op::name(*this); } \
  Tensor& Tensor::name##_() const {                       \
    op::name.in_place(*this);                             \
    return self();                                        \
  }
TENON_FOR_EACH_UNARY_OP(TENON_DEFINE_METHODS)

    Tensor Tensor::square() const {
  return pow(2);
}
Tensor& Tensor::square_() const { return pow_(2); }

}  // namespace tenon
