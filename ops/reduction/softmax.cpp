#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

using Forward = Op<Tensor(const Tensor&, int64_t)>;
using Reverse = Op<Tensor(const Tensor&, const Tensor&, int64_t)>;

// exp overflows above about 88.7 in float32, so each row's maximum is moved to 0.
Tensor shifted(const Tensor& self, int64_t dim) {
  return self.numel() == 0 ? widen(self) : widen(self) - widen(self.detach().amax(dim, true));
}

TensorSpec softmax_shape(const Tensor& self, int64_t dim) {
  check_floating("self", self);
  wrap_dim(dim, self.dim());
  return {.sizes = self.sizes(), .dtype = self.dtype()};
}

TensorSpec backward_shape(const Tensor& grad, const Tensor& output, int64_t dim) {
  check_same_dtype("grad", grad, "output", output);
  check_sizes("grad", grad, output.sizes());
  return softmax_shape(output, dim);
}

template <Forward& kForward, Reverse& kReverse>
void declare(const std::string& name, Tensor (*forward)(const Tensor&, int64_t),
             Tensor (*reverse)(const Tensor&, const Tensor&, int64_t)) {
  kForward.declare({
      .name = name,
      .arguments = {"self", "dim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = softmax_shape,
      .reference = forward,
      .gradient =
          [](Recorder& recorder, const Tensor& /*self*/, int64_t dim) {
            return [y = recorder.save_output(), dim](BackwardPass& pass) {
              pass.set(0, kReverse(pass.grad(), pass[y], dim));
            };
          },
  });
  declare_through_reference(kReverse, name + "_backward", {"grad", "output", "dim"}, backward_shape, reverse);
}

}  // namespace

void declare_softmax() {
  declare<op::softmax, op::softmax_backward>(
      "tenon::softmax",
      [](const Tensor& self, int64_t dim) {
        const Tensor weights = shifted(self, dim).exp();
        return (weights / weights.sum(dim, true)).to(self.dtype());
      },
      [](const Tensor& grad, const Tensor& y, int64_t dim) {
        const Tensor dy = widen(grad);
        return ((dy - (dy * y).sum(dim, true)) * y).to(y.dtype());
      });
  declare<op::log_softmax, op::log_softmax_backward>(
      "tenon::log_softmax",
      [](const Tensor& self, int64_t dim) {
        const Tensor x = shifted(self, dim);
        return (x - x.exp().sum(dim, true).log()).to(self.dtype());
      },
      [](const Tensor& grad, const Tensor& y, int64_t dim) {
        const Tensor dy = widen(grad);
        return (dy - widen(y).exp() * dy.sum(dim, true)).to(y.dtype());
      });
}

Tensor Tensor::softmax(int64_t dim, std::optional<Dtype> dtype) const {
  if (!dtype) return op::softmax(*this, dim);
  const detail::NoAutocast no_autocast;
  return op::softmax(to(*dtype), dim);
}

Tensor Tensor::log_softmax(int64_t dim, std::optional<Dtype> dtype) const {
  if (!dtype) return op::log_softmax(*this, dim);
  const detail::NoAutocast no_autocast;
  return op::log_softmax(to(*dtype), dim);
}

}  // namespace tenon
