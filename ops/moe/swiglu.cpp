#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

TensorSpec forward_shape(const Tensor& gate, const OptionalTensor& up) {
  check_floating("gate", gate);
  TENON_CHECK(gate.dim() > 0, "'gate' needs at least one dimension, got a 0-dimensional tensor");
  TensorSpec spec{.sizes = gate.sizes(), .dtype = gate.dtype()};
  if (up.defined()) {
    check_same_dtype("gate", gate, "up", up);
    check_sizes("up", up, gate.sizes());
  } else {
    TENON_CHECK(gate.size(-1) % 2 == 0,
                "without 'up', the last dimension is split into the gate and up halves, so its size must be "
                "even, got shape {}",
                gate.sizes());
    spec.sizes.back() /= 2;
  }
  return spec;
}

Tensor half(const Tensor& both, int64_t which) {
  return both.narrow(-1, which * (both.size(-1) / 2), both.size(-1) / 2);
}

op::TensorPair widened_halves(const Tensor& gate, const OptionalTensor& up) {
  const Tensor wide = widen(gate);
  return up.defined() ? op::TensorPair(wide, widen(up)) : op::TensorPair(half(wide, 0), half(wide, 1));
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  TensorSpec spec = forward_shape(gate, up);
  check_same_dtype("grad", grad, "gate", gate);
  check_sizes("grad", grad, spec.sizes);
  spec.sizes.back() *= 2;
  return spec;
}

Tensor backward_reference(const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  const auto [g, u] = widened_halves(gate, up);
  const Tensor dy = widen(grad);
  return cat({op::silu_backward(dy * u, g), dy * silu(g)}, -1).to(gate.dtype());
}

}  // namespace

void declare_swiglu() {
  op::swiglu.declare({
      .name = "tenon::swiglu",
      .arguments = {"gate", "up"},
      .traits = {.autocast = AutocastClass::Widest},
      .shape = forward_shape,
      .reference =
          [](const Tensor& gate, const OptionalTensor& up) {
            const auto [g, u] = widened_halves(gate, up);
            return (silu(g) * u).to(gate.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& gate, const OptionalTensor& up) {
            return [packed = !up.defined(), gate = recorder.save(gate),
                    up = recorder.save(up)](BackwardPass& pass) {
              Tensor both = op::swiglu_backward(pass.grad(), pass[gate], pass[up]);
              if (packed) return pass.set(0, std::move(both));
              pass.set(0, half(both, 0));
              pass.set(1, half(both, 1));
            };
          },
  });
  declare_through_reference(op::swiglu_backward, "tenon::swiglu_backward", {"grad", "gate", "up"},
                            backward_shape, backward_reference);
}

Tensor swiglu(const Tensor& gate_and_up) { return op::swiglu(gate_and_up, {}); }

Tensor swiglu(const Tensor& gate, const Tensor& up) {
  TENON_CHECK(up.defined(), "swiglu: argument 'up' is an undefined tensor");
  return op::swiglu(gate, up);
}

}  // namespace tenon
