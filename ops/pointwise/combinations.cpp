// The other pointwise functions of two or three tensors.

#include "binary.h"
#include "composed.h"

namespace tenon {
namespace {

Backward atan2_gradient(Recorder& recorder, const Tensor& y, const Tensor& x) {
  return [y = recorder.save(y), x = recorder.save(x)](BackwardPass& pass) {
    const Dtype wide = detail::widened(pass.grad().dtype());
    const Tensor squared = pass[y].to(wide).square() + pass[x].to(wide).square();
    // The gradient is 0 at the origin.
    const Tensor scaled = pass.grad() / squared.masked_fill(squared == 0, HUGE_VAL);
    if (pass.needs(0)) pass.set(0, scaled * pass[x]);
    if (pass.needs(1)) pass.set(1, -scaled * pass[y]);
  };
}

Tensor xlogy_reference(const Tensor& x, const Tensor& y) {
  return composed::evaluate<formula::Xlogy>(real_dtype(result_type(x, y)), x, y);
}

Backward xlogy_gradient(Recorder& recorder, const Tensor& x, const Tensor& y) {
  return [x = recorder.save(x), y = recorder.save(y)](BackwardPass& pass) {
    if (pass.needs(0))
      pass.set(0, xlogy(pass.grad(), pass[y]).masked_fill((pass[x] == 0) & (pass[y] <= 0), 0));
    if (pass.needs(1)) pass.set(1, pass.grad() * pass[x] / pass[y]);
  };
}

TensorSpec floating_shape(const Tensor& a, const Tensor& b) {
  const Dtype dtype = result_type(a, b);
  TENON_CHECK(is_floating_point(dtype), "at least one operand must be a floating-point tensor, got {} and {}",
              a.dtype(), b.dtype());
  return pointwise_spec({&a, &b}, dtype);
}

template <class Formula>
Tensor formula_reference(const Tensor& a, const Tensor& b) {
  return composed::evaluate<Formula>(result_type(a, b), a, b);
}

Backward hypot_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [sides = std::array{recorder.save_for(0, a), recorder.save_for(1, b)},
          length = recorder.save_output()](BackwardPass& pass) {
    for (const size_t i : {0, 1}) {
      if (pass.needs(i)) pass.set(i, pass.grad() * (pass[sides[i]] / pass[length]));
    }
  };
}

Backward logaddexp_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [a = recorder.save(a), b = recorder.save(b)](BackwardPass& pass) {
    const Dtype wide = detail::widened(pass.grad().dtype());
    const Tensor lead = pass[a].to(wide) - pass[b];
    if (pass.needs(0)) pass.set(0, pass.grad() * lead.sigmoid());
    if (pass.needs(1)) pass.set(1, pass.grad() * (-lead).sigmoid());
  };
}

Backward logistic_loss_gradient(Recorder& recorder, const Tensor& logit, const Tensor& target) {
  return [logit = recorder.save(logit), target = recorder.save_for(0, target)](BackwardPass& pass) {
    const Tensor x = widen(pass[logit]);
    if (pass.needs(1)) pass.set(1, -pass.grad() * x);
    if (!pass.needs(0)) return;
    // A term for each class, as in the formula. log_sigmoid's backward is the gradient times sigmoid(-x).
    const Tensor of_positive = pass.grad() * widen(pass[target]);
    const Tensor of_negative = pass.grad() * (1 - widen(pass[target]));
    const Tensor logits = x.to(of_positive.dtype()).expand_as(of_positive);
    pass.set(0,
             op::log_sigmoid_backward(of_negative, -logits) - op::log_sigmoid_backward(of_positive, logits));
  };
}

template <bool kDivides>
void declare_scaled_sum(op::BinaryWith<const Tensor&, double>& handle, const char* name) {
  using Formula = std::conditional_t<kDivides, formula::AddQuotient, formula::AddProduct>;
  handle.declare({
      .name = name,
      .arguments = {"self", "tensor1", "tensor2", "value"},
      .traits = {.pointwise = true, .autocast = AutocastClass::Widest},
      .shape =
          [](const Tensor& a, const Tensor& b, const Tensor& c, double value) {
            const Dtype dtype = detail::promoted_dtype({&a, &b, &c});
            TENON_CHECK(dtype != kBool, "this operator is not defined for bools");
            TENON_CHECK(!kDivides || b.is_floating_point() || c.is_floating_point(),
                        "this operator does not divide two integer tensors; convert one to floating point, "
                        "or use div");
            // A negative whole number wraps around in uint8.
            Scalar(dtype == kUInt8 && value == std::trunc(value) ? std::abs(value) : value)
                .check_fits(is_floating_point(dtype) ? detail::widened(dtype) : dtype);
            return pointwise_spec({&a, &b, &c}, dtype);
          },
      .reference =
          [](const Tensor& a, const Tensor& b, const Tensor& c, double value) {
            return composed::evaluate<Formula>(detail::promoted_dtype({&a, &b, &c}), a, b, c, value);
          },
      .gradient =
          [](Recorder& recorder, const Tensor& /*a*/, const Tensor& b, const Tensor& c, double value) {
            const Saved saved_c = recorder.save_for(kDivides && recorder.needs(2) ? 2 : 1, c);
            return [b = recorder.save_for(2, b), c = saved_c, value](BackwardPass& pass) {
              const Tensor scaled = value == 1 ? pass.grad() : pass.grad() * value;
              pass.set(0, pass.grad());
              if (pass.needs(1)) pass.set(1, kDivides ? scaled / pass[c] : scaled * pass[c]);
              if (pass.needs(2)) pass.set(2, scaled * (kDivides ? -(pass[b] / pass[c] / pass[c]) : pass[b]));
            };
          },
  });
}

}  // namespace

void declare_combinations() {
  declare_binary(op::atan2, "tenon::atan2", real_shape, nullptr, atan2_gradient, AutocastClass::Widest);
  declare_binary(op::xlogy, "tenon::xlogy", real_shape, xlogy_reference, xlogy_gradient);
  declare_binary(op::hypot, "tenon::hypot", floating_shape, formula_reference<formula::Hypot>,
                 hypot_gradient);
  declare_binary(op::logaddexp, "tenon::logaddexp", floating_shape, formula_reference<formula::LogAddExp>,
                 logaddexp_gradient);
  declare_binary(op::logistic_loss, "tenon::logistic_loss", floating_shape,
                 formula_reference<formula::LogisticLoss>, logistic_loss_gradient);
  op::lerp.declare({
      .name = "tenon::lerp",
      .arguments = {"self", "end", "weight"},
      .traits = {.pointwise = true},
      .shape =
          [](const Tensor& start, const Tensor& end, const Tensor& weight) {
            check_same_dtype("self", start, "end", end);
            if (weight.dim() > 0) check_same_dtype("self", start, "weight", weight);
            check_floating("self", start);
            return pointwise_spec({&start, &end, &weight}, detail::promoted_dtype({&start, &end, &weight}));
          },
      .reference =
          [](const Tensor& start, const Tensor& end, const Tensor& weight) {
            return composed::evaluate<formula::Lerp>(detail::promoted_dtype({&start, &end, &weight}), start,
                                                     end, weight);
          },
      .gradient =
          [](Recorder& recorder, const Tensor& start, const Tensor& end, const Tensor& weight) {
            return [start = recorder.save_for(2, start), end = recorder.save_for(2, end),
                    weight = recorder.save(weight)](BackwardPass& pass) {
              if (pass.needs(0))
                pass.set(0, pass.grad() *
                                (1 - pass[weight].to(detail::widened(pass.grad().dtype()), false, true)));
              if (pass.needs(1)) pass.set(1, pass.grad() * pass[weight]);
              if (pass.needs(2)) pass.set(2, pass.grad() * (pass[end] - pass[start]));
            };
          },
  });
  declare_scaled_sum<false>(op::addcmul, "tenon::addcmul");
  declare_scaled_sum<true>(op::addcdiv, "tenon::addcdiv");
}

Tensor Tensor::atan2(const Tensor& other) const { return op::atan2(*this, other); }
Tensor& Tensor::atan2_(const Tensor& other) const { return in_place(op::atan2, *this, other); }

Tensor Tensor::hypot(const Tensor& other) const { return op::hypot(*this, other); }
Tensor Tensor::logaddexp(const Tensor& other) const { return op::logaddexp(*this, other); }

Tensor Tensor::xlogy(const Tensor& other) const { return op::xlogy(*this, other); }
Tensor Tensor::xlogy(const Scalar& other) const { return xlogy(wrap_number(other)); }
Tensor& Tensor::xlogy_(const Tensor& other) const { return in_place(op::xlogy, *this, other); }
Tensor& Tensor::xlogy_(const Scalar& other) const { return xlogy_(wrap_number(other)); }
Tensor xlogy(const Scalar& self, const Tensor& other) { return op::xlogy(wrap_number(self), other); }

Tensor Tensor::lerp(const Tensor& end, const Tensor& weight) const { return op::lerp(*this, end, weight); }
Tensor Tensor::lerp(const Tensor& end, const Scalar& weight) const { return lerp(end, wrap_number(weight)); }
Tensor& Tensor::lerp_(const Tensor& end, const Tensor& weight) const {
  return in_place(op::lerp, *this, end, weight);
}
Tensor& Tensor::lerp_(const Tensor& end, const Scalar& weight) const {
  return lerp_(end, wrap_number(weight));
}

#define TENON_DEFINE_SCALED_SUM(name)                                                                \
  Tensor Tensor::name(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const {     \
    return op::name(*this, tensor1, tensor2, value.toDouble());                                      \
  }                                                                                                  \
  Tensor& Tensor::name##_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const { \
    return in_place(op::name, *this, tensor1, tensor2, value.toDouble());                            \
  }
TENON_DEFINE_SCALED_SUM(addcmul)
TENON_DEFINE_SCALED_SUM(addcdiv)

}  // namespace tenon
