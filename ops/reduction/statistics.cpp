// The reductions that are composed from sums and extremes.

#include <cmath>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "sum_of_squares.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, IntArrayRef, bool)> mean_op, all_op, any_op, logsumexp_op;
constinit op::UnaryWith<IntArrayRef, double, bool> norm_op;
constinit op::UnaryWith<double, IntArrayRef, double> normalize_op;
constinit op::BinaryWith<int64_t, double> cosine_similarity_op;

// `x` to a power, with the gradient 0 at 0 in place of an infinite one.
Tensor flat_at_zero(const Tensor& x, double power) {
  const Tensor zero = x == 0;
  return x.masked_fill(zero, 1).pow(power).masked_fill(zero, power > 0 ? 0 : INFINITY);
}

double degrees_of_freedom(const Tensor& self, IntArrayRef dims, double correction) {
  return std::max(reduced_count(self, dims) - correction, 0.0);
}

template <bool kRoot>
void declare_spread(op::UnaryWith<IntArrayRef, double, bool>& handle, const char* name) {
  handle.declare({
      .name = name,
      .arguments = {"self", "dim", "correction", "keepdim"},
      .shape =
          [](const Tensor& self, IntArrayRef dims, double /*correction*/, bool keepdim) {
            check_floating("self", self);
            return TensorSpec{.sizes = reduced_sizes(self.sizes(), dims, keepdim), .dtype = self.dtype()};
          },
      .reference =
          [](const Tensor& self, IntArrayRef dims, double correction, bool keepdim) {
            const double freedom = degrees_of_freedom(self, dims, correction);
            return op::sum_of_squares(centred(self, dims), dims, keepdim, freedom, kRoot).to(self.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& self, IntArrayRef dims, double correction, bool /*keepdim*/) {
            return [x = recorder.save(self), y = kRoot ? recorder.save_output() : Saved(),
                    dims = DimVector(dims),
                    freedom = degrees_of_freedom(self, dims, correction)](BackwardPass& pass) {
              const Tensor grad = widen(pass.grad());
              // A deviation of 0 has the gradient 0.
              const Tensor scale = kRoot ? grad / pass[y].masked_fill(pass[y] == 0, INFINITY) : grad * 2;
              pass.set(0, scale.reshape(reduced_sizes(pass.input_sizes(0), dims, true)) / freedom *
                              centred(pass[x], dims));
            };
          },
  });
}

Tensor logsumexp_reference(const Tensor& self, IntArrayRef dims, bool keepdim) {
  const Dtype dtype = real_dtype(self.dtype());
  const Tensor x = widen(self.to(dtype));
  if (x.numel() == 0) return x.sum(dims, keepdim).log().to(dtype);
  // Shifting by an infinite maximum would give inf - inf.
  Tensor shift = x.detach().amax(dims, true);
  shift.masked_fill_(shift.isinf(), 0);
  const Tensor total = (x - shift).exp().sum(dims, keepdim);
  return (total.log() + shift.view_as(total)).to(dtype);
}

// In units of the element that weighs most, a high power neither overflows nor vanishes.
Tensor general_norm(const Tensor& magnitudes, IntArrayRef dims, double p, bool keepdim) {
  const auto plain = [&](const Tensor& x) {
    return flat_at_zero(flat_at_zero(x, p).sum(dims, keepdim), 1 / p);
  };
  if (std::abs(p) < 1 || magnitudes.numel() == 0) return plain(magnitudes);
  const Tensor leading = p > 0 ? magnitudes.detach().amax(dims, true) : magnitudes.detach().amin(dims, true);
  const Tensor unit = where((leading > 0) & leading.isfinite(), leading, 1);
  const Tensor result = plain(magnitudes / unit);
  return result * unit.reshape(result.sizes());
}

Tensor norm_reference(const Tensor& self, IntArrayRef dims, double p, bool keepdim) {
  check_floating("self", self);
  if (p == 2) return op::sum_of_squares(self, dims, keepdim, 1, true).to(self.dtype());
  const Tensor x = widen(self);
  TENON_CHECK(p >= 0 || reduced_count(self, dims) > 0,
              "a norm of the negative order {} needs at least one element to reduce, got shape {}", p,
              self.sizes());
  const auto wide = [&] {
    if (p == 0) return x.masked_fill(x.isnan(), 1).sign().abs().sum(dims, keepdim);
    if (p == 1) return x.abs().sum(dims, keepdim);
    if (std::isinf(p)) return p > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
    return general_norm(x.abs(), dims, p, keepdim);
  };
  return wide().to(self.dtype());
}

// As in PyTorch, all and any answer in uint8 for uint8.
Tensor as_truth(const Tensor& answer, const Tensor& self) {
  return self.dtype() == kUInt8 ? answer.to(kUInt8) : answer;
}

Tensor normalize_reference(const Tensor& input, double p, IntArrayRef dims, double eps) {
  // float16 holds neither a long vector's norm nor the usual eps.
  const Tensor x = widen(input);
  return (x / x.norm(p, dims, true).clamp_min(eps)).to(input.dtype());
}

Tensor cosine_similarity_reference(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  const Dtype dtype = promote_types(x1.dtype(), x2.dtype());
  TENON_CHECK(is_floating_point(dtype),
              "at least one of x1 and x2 must be a floating-point tensor, got {} and {}", x1.dtype(),
              x2.dtype());
  TENON_CHECK(eps >= 0, "eps must not be negative, got {}", eps);
  const auto direction = [&, sizes = broadcast_shapes(x1.sizes(), x2.sizes())](const Tensor& x) {
    const Tensor vectors = widen(x.to(dtype)).expand(sizes);
    const Tensor length = vectors.norm(2, dim, true);
    // As in PyTorch, the gradient does not see that a length was raised to eps.
    return vectors / where(length < eps, length - length.detach() + eps, length);
  };
  return (direction(x1) * direction(x2)).sum(dim).to(dtype);
}

}  // namespace

void declare_statistics() {
  const auto plain = {"self", "dim", "keepdim"};
  declare_composed(mean_op, "tenon::mean", plain, [](const Tensor& self, IntArrayRef dims, bool keepdim) {
    check_floating("self", self);
    return (widen(self).sum(dims, keepdim) / reduced_count(self, dims)).to(self.dtype());
  });
  declare_composed(all_op, "tenon::all", plain, [](const Tensor& self, IntArrayRef dims, bool keepdim) {
    return as_truth(self.logical_not().sum(dims, keepdim) == 0, self);
  });
  declare_composed(any_op, "tenon::any", plain, [](const Tensor& self, IntArrayRef dims, bool keepdim) {
    return as_truth(self.to(kBool).sum(dims, keepdim) != 0, self);
  });
  declare_composed(logsumexp_op, "tenon::logsumexp", plain, logsumexp_reference, AutocastClass::Float32);
  declare_composed(norm_op, "tenon::norm", {"self", "dim", "p", "keepdim"}, norm_reference,
                   AutocastClass::Float32);
  declare_composed(normalize_op, "tenon::normalize", {"input", "p", "dim", "eps"}, normalize_reference,
                   AutocastClass::Float32);
  declare_composed(cosine_similarity_op, "tenon::cosine_similarity", {"x1", "x2", "dim", "eps"},
                   cosine_similarity_reference, AutocastClass::Float32);
  declare_spread<false>(op::variance, "tenon::var");
  declare_spread<true>(op::deviation, "tenon::std");
}

Tensor Tensor::mean(std::optional<Dtype> dtype) const { return mean(std::nullopt, false, dtype); }
Tensor Tensor::mean(OptionalIntArrayRef dim, bool keepdim, std::optional<Dtype> dtype) const {
  return mean_op(dtype ? to(*dtype) : *this, dim, keepdim);
}

#define TENON_DEFINE_SPREAD(name, handle)                                                             \
  Tensor Tensor::name(bool unbiased) const { return name(std::nullopt, unbiased); }                   \
  Tensor Tensor::name(int dim) const { return name(IntArrayRef(dim)); }                               \
  Tensor Tensor::name(OptionalIntArrayRef dim, bool unbiased, bool keepdim) const {                   \
    return handle(*this, dim, unbiased ? 1 : 0, keepdim);                                             \
  }                                                                                                   \
  Tensor Tensor::name(OptionalIntArrayRef dim, const std::optional<Scalar>& correction, bool keepdim) \
      const {                                                                                         \
    return handle(*this, dim, correction.value_or(1).toDouble(), keepdim);                            \
  }
TENON_DEFINE_SPREAD(var, op::variance)
TENON_DEFINE_SPREAD(std, op::deviation)

#define TENON_DEFINE_TRUTH(name)                                                                     \
  Tensor Tensor::name() const { return name##_op(*this, {}, false); }                                \
  Tensor Tensor::name(int64_t dim, bool keepdim) const { return name##_op(*this, dim, keepdim); }    \
  Tensor Tensor::name(OptionalIntArrayRef dim, bool keepdim) const {                                 \
    return dim.has_value() && dim.empty() ? as_truth(ne(0), *this) : name##_op(*this, dim, keepdim); \
  }
TENON_DEFINE_TRUTH(all)
TENON_DEFINE_TRUTH(any)

Tensor Tensor::logsumexp(IntArrayRef dim, bool keepdim) const {
  TENON_CHECK(!dim.empty() || keepdim || this->dim() == 0 || numel() == 0,
              "logsumexp: needs a dimension to reduce, but dim is empty");
  return logsumexp_op(*this, dim, keepdim);
}
Tensor Tensor::norm(const Scalar& p) const { return norm(p, {}); }
Tensor Tensor::norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim) const {
  return norm_op(*this, dim, p.value_or(2).toDouble(), keepdim);
}

Tensor Tensor::norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim, Dtype dtype) const {
  TENON_CHECK(is_floating_point() && promote_types(this->dtype(), dtype) == dtype,
              "norm: the input must be floating point, and dtype must be able to hold all of its values, got "
              "an input of {} and a dtype of {}",
              this->dtype(), dtype);
  const detail::NoAutocast no_autocast;
  return to(dtype).norm(p, dim, keepdim);
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  return normalize_op(input, options.p, options.dim.values, options.eps);
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
  return cosine_similarity_op(x1, x2, dim, eps);
}

}  // namespace tenon
