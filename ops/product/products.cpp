#include <algorithm>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/support/layer_rules.h"

namespace tenon {
namespace {

constinit op::Binary matmul_op, outer_op;
constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const Scalar&, const Scalar&)> addmm_op,
    baddbmm_op;

void check_factors(const Tensor& a, const Tensor& b) {
  check_same_dtype("self", a, "other", b);
  TENON_CHECK(a.dtype() != kBool, "this operator is not defined for bools");
  TENON_CHECK(a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
              "the inner sizes differ: {} and {} cannot be multiplied", a.sizes(), b.sizes());
}

template <int64_t kRank>
TensorSpec product_shape(const Tensor& a, const Tensor& b) {
  TENON_CHECK(a.dim() == kRank && b.dim() == kRank,
              "needs two tensors of {} dimensions, got shapes {} and {}", kRank, a.sizes(), b.sizes());
  TENON_CHECK(kRank == 2 || a.size(0) == b.size(0), "batch sizes differ: {} and {}", a.sizes(), b.sizes());
  check_factors(a, b);
  TensorSpec spec{.sizes = a.sizes(), .dtype = a.dtype()};
  spec.sizes.back() = b.size(-1);
  return spec;
}

double product_flops(const Tensor& a, const Tensor& b) {
  return 2 * static_cast<double>(a.numel()) * static_cast<double>(b.size(-1));
}

bool is_transposed(const Tensor& matrix) { return matrix.stride(-2) == 1 && matrix.stride(-1) != 1; }

// A transposed factor gets a transposed gradient, which its base can then adopt without a copy.
template <const op::Binary& kProduct>
Backward product_gradient(Recorder& recorder, const Tensor& a, const Tensor& b) {
  return [flip_a = is_transposed(a), flip_b = is_transposed(b), dtype = a.dtype(),
          a = recorder.save_for(1, a), b = recorder.save_for(0, b)](BackwardPass& pass) {
    const Tensor grad = pass.grad().to(dtype);
    if (pass.needs(0)) pass.set(0, flip_a ? kProduct(pass[b], grad.mT()).mT() : kProduct(grad, pass[b].mT()));
    if (pass.needs(1)) pass.set(1, flip_b ? kProduct(grad.mT(), pass[a]).mT() : kProduct(pass[a].mT(), grad));
  };
}

IntArrayRef without_last(const Tensor& tensor, int64_t count) {
  return tensor.sizes().slice(0, tensor.dim() - count);
}

// All leading dimensions as the rows of one matrix.
Tensor as_rows(const Tensor& tensor) {
  return tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor.flatten(0, -2);
}

Tensor matmul_reference(const Tensor& a, const Tensor& b) {
  TENON_CHECK(a.dim() > 0 && b.dim() > 0, "both operands need at least one dimension, got shapes {} and {}",
              a.sizes(), b.sizes());
  check_factors(a, b);
  if (b.dim() == 1) return matmul_reference(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return matmul_reference(a.unsqueeze(0), b).squeeze(-2);
  if (a.dim() == 2 && b.dim() == 2) return mm(a, b);
  if (b.dim() == 2) return mm(as_rows(a), b).view(joined(without_last(a, 1), b.size(1)));
  // Matrices that share their right side are rows of one product, which spares copying that side.
  if (a.dim() > 2 && b.size(-3) == 1 && a.size(-3) > 1)
    return matmul_reference(a.flatten(-3, -2), b.squeeze(-3)).unflatten(-2, {a.size(-3), a.size(-2)});
  const DimVector batch = broadcast_shapes(without_last(a, 2), without_last(b, 2));
  const auto as_batch = [&](const Tensor& t) {
    return t.expand(joined(batch, t.sizes().slice(t.dim() - 2))).flatten(0, -3);
  };
  return bmm(as_batch(a), as_batch(b)).view(joined(batch, {a.size(-2), b.size(-1)}));
}

void declare_linear() {
  op::linear.declare({
      .name = "tenon::linear",
      .arguments = {"input", "weight", "bias"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = linear_shape,
      .reference =
          [](const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
            const Tensor product = matmul(widen(input), widen(weight).t());
            return (bias.defined() ? product + widen(bias) : product).to(input.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/) {
            return [linear = LinearGradient(recorder, input, weight)](BackwardPass& pass) {
              linear.set(pass, pass.grad());
            };
          },
      .flops = [](const Tensor& input, const Tensor& weight,
                  const OptionalTensor& /*bias*/) { return linear_flops(input, weight); },
  });
}

template <const op::Binary& kProduct, int64_t kRank>
Tensor added_product_reference(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                               const Scalar& alpha) {
  check_same_dtype("self", self, "mat1", a);
  check_same_dtype("mat1", a, "mat2", b);
  constexpr bool kOfMatrices = kRank == 2;
  const int64_t columns = product_shape<kRank>(a, b).sizes.back();
  if (kOfMatrices && self.sizes() == IntArrayRef(columns) && beta.toDouble() == 1 && alpha.toDouble() == 1)
    return op::linear(a, b.t(), self);
  const auto unrounded = [&] {
    if (!a.is_floating_point() || a.element_size() > 2) return kProduct(widen(a), widen(b));
    return kOfMatrices ? op::wide_bmm(a.unsqueeze(0), b.unsqueeze(0)).squeeze(0) : op::wide_bmm(a, b);
  };
  const Tensor product = unrounded();
  const Tensor start = widen(self).expand_as(product);
  // A factor of 0 ignores its term, NaN included.
  const auto scaled = [&](const Tensor& term, const Scalar& factor) {
    const Scalar held = number_in(term.dtype(), factor);
    if (held.toDouble() == 1) return term;
    return held.toDouble() == 0 ? where(tensor(false), term, 0) : term * held;
  };
  return (scaled(product, alpha) + scaled(start, beta)).to(a.dtype());
}

Tensor outer_reference(const Tensor& a, const Tensor& b) {
  TENON_CHECK(a.dim() == 1 && b.dim() == 1, "needs two vectors, got shapes {} and {}", a.sizes(), b.sizes());
  return a.unsqueeze(1) * b;
}

TensorSpec cross_shape(const Tensor& self, const Tensor& other, int64_t dim) {
  check_same_dtype("self", self, "other", other);
  TENON_CHECK(self.dtype() != kBool, "this operator is not defined for bools");
  TENON_CHECK(self.dim() == other.dim() && self.size(dim) == 3 && other.size(dim) == 3,
              "needs two tensors with the same number of dimensions and with 3 elements along dimension {}, "
              "got shapes {} and {}",
              dim, self.sizes(), other.sizes());
  return {.sizes = broadcast_shapes(self.sizes(), other.sizes()), .dtype = self.dtype()};
}

Backward cross_gradient(Recorder& recorder, const Tensor& a, const Tensor& b, int64_t dim) {
  return [a = recorder.save_for(1, a), b = recorder.save_for(0, b), dim](BackwardPass& pass) {
    if (pass.needs(0)) pass.set(0, op::cross(pass[b], pass.grad(), dim));
    if (pass.needs(1)) pass.set(1, op::cross(pass.grad(), pass[a], dim));
  };
}

Tensor cross_reference(const Tensor& self, const Tensor& other, int64_t dim) {
  const Tensor a = widen(self);
  const Tensor b = widen(other);
  return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim).to(self.dtype());
}

Tensor in_output_dtype(const char* name, const Tensor& factor, const Tensor& other, Dtype out_dtype) {
  TENON_CHECK(factor.dtype() == other.dtype() &&
                  (out_dtype == factor.dtype() ||
                   (factor.is_floating_point() && out_dtype == detail::widened(factor.dtype()))),
              "{}: operands of {} and {} cannot give a result of {}; the operands must have the same dtype, "
              "and out_dtype must be that dtype or, for 16-bit floats, float32",
              name, factor.dtype(), other.dtype(), out_dtype);
  return factor.to(out_dtype);
}

}  // namespace

TensorSpec linear_shape(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  TENON_CHECK(weight.dim() == 2, "the weight must be [out, in], got shape {}", weight.sizes());
  TENON_CHECK(input.dim() > 0 && input.size(-1) == weight.size(1),
              "a weight of shape {} takes {} features, but the input has shape {}", weight.sizes(),
              weight.size(1), input.sizes());
  check_same_dtype("input", input, "weight", weight);
  check_same_dtype("input", input, "bias", bias);
  check_sizes("bias", bias, weight.size(0));
  return TensorSpec{.sizes = joined(without_last(input, 1), weight.size(0)), .dtype = input.dtype()};
}

double linear_flops(const Tensor& input, const Tensor& weight) {
  return 2 * static_cast<double>(input.numel()) * static_cast<double>(weight.size(0));
}

void LinearGradient::set(BackwardPass& pass, const Tensor& grad) const {
  if (pass.needs(0)) pass.set(0, matmul(grad, pass[weight_]));
  if (pass.needs(1)) pass.set(1, mm(as_rows(grad).t(), as_rows(pass[input_])));
  pass.set(2, grad);
}

void declare_products() {
  op::bmm.declare({
      .name = "tenon::bmm",
      .arguments = {"self", "mat2"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = product_shape<3>,
      .gradient = product_gradient<op::bmm>,
      .flops = product_flops,
  });
  op::mm.declare({
      .name = "tenon::mm",
      .arguments = {"self", "mat2"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = product_shape<2>,
      .reference = [](const Tensor& a,
                      const Tensor& b) { return bmm(a.unsqueeze(0), b.unsqueeze(0)).squeeze(0); },
      .gradient = product_gradient<op::mm>,
      .flops = product_flops,
  });
  op::wide_bmm.declare({
      .name = "tenon::wide_bmm",
      .arguments = {"self", "mat2"},
      .shape =
          [](const Tensor& a, const Tensor& b) {
            check_floating("self", a);
            return TensorSpec{.sizes = product_shape<3>(a, b).sizes, .dtype = detail::widened(a.dtype())};
          },
      .reference = [](const Tensor& a, const Tensor& b) { return op::bmm(widen(a), widen(b)); },
      .gradient = product_gradient<op::bmm>,
      .flops = product_flops,
  });
  declare_composed(matmul_op, "tenon::matmul", {"self", "other"}, matmul_reference, AutocastClass::Lower);
  declare_composed(addmm_op, "tenon::addmm", {"self", "mat1", "mat2", "beta", "alpha"},
                   added_product_reference<op::mm, 2>, AutocastClass::Lower);
  declare_composed(baddbmm_op, "tenon::baddbmm", {"self", "batch1", "batch2", "beta", "alpha"},
                   added_product_reference<op::bmm, 3>, AutocastClass::Lower);
  declare_composed(outer_op, "tenon::outer", {"self", "vec2"}, outer_reference);
  op::cross.declare({
      .name = "tenon::cross",
      .arguments = {"self", "other", "dim"},
      .traits = {.autocast = AutocastClass::Widest},
      .shape = cross_shape,
      .reference = cross_reference,
      .gradient = cross_gradient,
  });
  declare_linear();
}

Tensor Tensor::matmul(const Tensor& other) const { return matmul_op(*this, other); }
Tensor Tensor::mm(const Tensor& mat2) const { return op::mm(*this, mat2); }
Tensor Tensor::bmm(const Tensor& mat2) const { return op::bmm(*this, mat2); }

Tensor Tensor::dot(const Tensor& other) const {
  TENON_CHECK(dim() == 1 && other.dim() == 1, "dot: needs two vectors, got shapes {} and {}", sizes(),
              other.sizes());
  const detail::AutocastAs cast(AutocastClass::Widest, {this, &other});
  return named("dot", [&] { return cast(*this).matmul(cast(other)); });
}

#define TENON_DEFINE_PRODUCT(product, name, left, right)                                                    \
  Tensor product(const Tensor& self, const Tensor& mat2, Dtype out_dtype) {                                 \
    const detail::NoAutocast no_autocast;                                                                   \
    return product(in_output_dtype(#product, self, mat2, out_dtype), mat2.to(out_dtype));                   \
  }                                                                                                         \
  Tensor name(const Tensor& self, const Tensor& left, const Tensor& right, Dtype out_dtype,                 \
              const Scalar& beta, const Scalar& alpha) {                                                    \
    const detail::NoAutocast no_autocast;                                                                   \
    return name##_op(self.to(out_dtype), in_output_dtype(#name, left, right, out_dtype),                    \
                     (right).to(out_dtype), beta, alpha);                                                   \
  }                                                                                                         \
  Tensor Tensor::name(const Tensor& left, const Tensor& right, const Scalar& beta, const Scalar& alpha)     \
      const {                                                                                               \
    return name##_op(*this, left, right, beta, alpha);                                                      \
  }                                                                                                         \
  Tensor& Tensor::name##_(const Tensor& left, const Tensor& right, const Scalar& beta, const Scalar& alpha) \
      const {                                                                                               \
    return overwrite(#name "_", *this,                                                                      \
                     [&](const Tensor& old) { return old.name(left, right, beta, alpha); });                \
  }
TENON_DEFINE_PRODUCT(mm, addmm, mat1, mat2)
TENON_DEFINE_PRODUCT(bmm, baddbmm, batch1, batch2)

Tensor Tensor::outer(const Tensor& vec2) const { return outer_op(*this, vec2); }

Tensor Tensor::cross(const Tensor& other, std::optional<int64_t> dim) const {
  const int64_t first_of_three = std::ranges::find(sizes().begin(), sizes().end(), 3) - sizes().begin();
  TENON_CHECK(dim || first_of_three < this->dim(), "cross: shape {} has no dimension of size 3", sizes());
  return op::cross(*this, other, dim.value_or(first_of_three));
}

Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias) {
  const bool vector_weight = weight.defined() && weight.dim() == 1;
  const bool broadcast_bias = bias.defined() && (bias.dim() != 1 || bias.numel() == 1);
  if (!vector_weight && !broadcast_bias) return op::linear(input, weight, bias);
  if (const detail::AutocastAs cast(AutocastClass::Lower); cast)
    return linear(cast(input), cast(weight), cast(bias));
  // PyTorch also takes a vector of weights, and any bias that broadcasts to the result.
  return named("linear", [&] {
    check_same_dtype("input", input, "bias", bias);
    if (input.dim() == 1 && !vector_weight && bias.numel() > 1) {
      return linear(input.unsqueeze(0), weight, bias).squeeze(0);
    }
    const Tensor product = vector_weight ? matmul(input, weight) : op::linear(input, weight, {});
    return bias.defined() ? product + bias.expand_as(product) : product;
  });
}

}  // namespace tenon
