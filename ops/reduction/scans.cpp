// Running sums, products and extremes, and the product of all, whose gradient is made of running ones.

#include <cmath>

#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/support/rules.h"
#include "tenon/statistics.h"

namespace tenon {
namespace {

constinit op::UnaryWith<int64_t> logcumsumexp_op;

Dtype accumulated_dtype(const Tensor& self) { return self.is_floating_point() ? self.dtype() : kInt64; }

// `x` moved `distance` places toward the end of `dim`, or toward its start if negative. `fill` moves in.
Tensor shifted(const Tensor& x, int64_t dim, int64_t distance, const Scalar& fill) {
  if (x.numel() == 0) return x;
  if (x.dim() == 0) return full_like(x, fill);
  return constant_pad_nd(x.transpose(dim, -1), {distance, -distance}, fill).transpose(dim, -1);
}

Tensor reversed(const Tensor& x, int64_t dim) { return x.dim() == 0 ? x : x.flip(dim); }

TensorSpec scan_shape(const Tensor& self, int64_t dim) {
  wrap_dim(dim, self.dim());
  return {.sizes = self.sizes(), .dtype = accumulated_dtype(self)};
}

// After the step of distance d, each element has taken in the 2d elements that end with it.
template <bool kMultiplies>
Tensor scan_reference(const Tensor& self, int64_t dim) {
  Tensor x = self.to(detail::widened(self.dtype()));
  for (int64_t distance = 1; distance < length_of(self, dim); distance *= 2) {
    x = kMultiplies ? x * shifted(x, dim, distance, 1) : x + shifted(x, dim, distance, 0);
  }
  return x.to(accumulated_dtype(self));
}

Tensor product_before(const Tensor& x, int64_t dim) { return shifted(x, dim, 1, 1).cumprod(dim); }

// Solves s[i] = terms[i] + factors[i] * s[i + 1] along `dim`, where the last element has no factor. Folding
// each odd element into the even one before it leaves the same problem at half the length.
Tensor solve_recurrence(const Tensor& terms, const Tensor& factors, int64_t dim) {
  const int64_t length = terms.size(dim);
  if (length == 1) return terms;
  const int64_t pairs = length / 2;
  const int64_t links = (length - 1) / 2;  // between even elements
  const auto from = [dim](const Tensor& x, int64_t first, int64_t count) {
    return x.slice(dim, first, first + 2 * count, 2);
  };
  Tensor folded = from(terms, 0, links + 1).clone();
  folded.narrow(dim, 0, pairs).addcmul_(from(factors, 0, pairs), from(terms, 1, pairs));
  const Tensor evens = solve_recurrence(folded, from(factors, 0, links) * from(factors, 1, links), dim);
  Tensor sums = terms.clone();
  from(sums, 0, links + 1).copy_(evens);
  from(sums, 1, links).addcmul_(from(factors, 1, links), evens.narrow(dim, 1, links));
  return sums;
}

// No element is divided out of a product, so zeros need no special case. The gradient of element i is the
// product before it times s[i] = grad[i] + x[i + 1] * s[i + 1].
Tensor cumprod_gradient(const Tensor& grad, const Tensor& x, int64_t dim) {
  return product_before(x, dim) *
         (length_of(x, dim) <= 1 ? grad : solve_recurrence(grad, x.slice(dim, 1), dim));
}

// The public function reduces one dimension or all.
TensorSpec prod_shape(const Tensor& self, IntArrayRef dims, bool keepdim) {
  TENON_CHECK(dims.size() <= 1,
              "the product can be taken over one dimension or over all of them, got dimensions {}", dims);
  return {.sizes = reduced_sizes(self.sizes(), dims, keepdim), .dtype = accumulated_dtype(self)};
}

Tensor prod_reference(const Tensor& self, IntArrayRef dims, bool keepdim) {
  const TensorSpec spec = prod_shape(self, dims, keepdim);
  if (self.numel() == 0) return self.new_ones(spec.sizes, spec.dtype);
  if (dims.empty() || self.dim() == 0) return self.flatten().cumprod(0).select(0, -1).reshape(spec.sizes);
  return self.cumprod(dims[0]).select(dims[0], -1).reshape(spec.sizes);
}

Backward prod_gradient(Recorder& recorder, const Tensor& self, IntArrayRef dims, bool /*keepdim*/) {
  return [saved = recorder.save(self), dims = DimVector(dims)](BackwardPass& pass) {
    const Tensor x = dims.empty() ? widen(pass[saved]).flatten() : widen(pass[saved]);
    const int64_t dim = dims.empty() ? 0 : dims[0];
    const Tensor others = product_before(x, dim) * reversed(product_before(reversed(x, dim), dim), dim);
    const IntArrayRef sizes = pass.input_sizes(0);
    pass.set(0, widen(pass.grad()).reshape(reduced_sizes(sizes, dims, true)) * others.reshape(sizes));
  };
}

// After the step of distance d, each element has taken in the 2d elements that end with it.
Tensor running(Tensor x, int64_t dim, Tensor (*combine)(const Tensor&, const Tensor&)) {
  for (int64_t distance = 1; distance < length_of(x, dim); distance *= 2)
    x = cat({x.slice(dim, 0, distance), combine(x.slice(dim, distance), x.slice(dim, 0, -distance))}, dim);
  return x;
}

// Adding each odd element to the one before it leaves the same problem at half the length.
Tensor running_log_sums(const Tensor& x, int64_t dim) {
  const int64_t length = length_of(x, dim);
  if (length <= 1) return x.clone();
  const Tensor evens = x.slice(dim, 0, length, 2);
  const Tensor odds =
      running_log_sums(evens.slice(dim, 0, length / 2).logaddexp(x.slice(dim, 1, length, 2)), dim);
  const Tensor later = odds.slice(dim, 0, (length - 1) / 2).logaddexp(evens.slice(dim, 1));
  const Tensor sums = x.clone();
  sums.slice(dim, 1, length, 2).copy_(odds);
  sums.slice(dim, 2, length, 2).copy_(later);
  return sums;
}

// The gradient of element i is the sum over j >= i of grad[j] exp(x[i] - y[j]). With exp(x[i] - y[i]) taken
// out, that is a recurrence whose factors are at most 1. Where nothing has been added yet, the gradient is 0.
Backward logcumsumexp_gradient(Recorder& recorder, const Tensor& self, int64_t dim) {
  return [saved = recorder.save(self), output = recorder.save_output(), dim](BackwardPass& pass) {
    const Tensor y = widen(pass[output]);
    const Tensor shift = y.masked_fill(y == -INFINITY, 0);
    Tensor sums = widen(pass.grad());
    if (length_of(y, dim) > 1)
      sums = solve_recurrence(sums, (y.slice(dim, 0, -1) - shift.slice(dim, 1)).exp(), dim);
    pass.set(0, (pass[saved] - shift).exp() * sums);
  };
}

template <Tensor (*kPick)(const Tensor&, const Tensor&)>
void declare_running_extreme(decltype(op::cummax)& handle, const char* name) {
  handle.declare({
      .name = name,
      .arguments = {"self", "dim"},
      .shape =
          [](const Tensor& self, int64_t dim) {
            wrap_dim(dim, self.dim());
            return std::array{TensorSpec{.sizes = self.sizes(), .dtype = self.dtype()},
                              TensorSpec{.sizes = self.sizes(), .dtype = kInt64}};
          },
      .reference =
          [](const Tensor& self, int64_t dim) {
            const Tensor sets_record = (self == running(self.detach(), dim, kPick)) | self.isnan();
            const Tensor positions = along_dim(arange(length_of(self, dim), self.device()), dim, self.dim());
            const Tensor indices = running(where(sets_record, positions, 0), dim, maximum);
            return op::TensorPair(self.gather(dim, indices), indices);
          },
      .gradient =
          [](Recorder& recorder, const Tensor& /*self*/, int64_t dim) {
            return [dim, indices = recorder.save_output(1)](BackwardPass& pass) {
              pass.running_sum(0).scatter_add_(dim, pass[indices], pass.grad());
            };
          },
  });
}

}  // namespace

void declare_scans() {
  declare_running_extreme<maximum>(op::cummax, "tenon::cummax");
  declare_running_extreme<minimum>(op::cummin, "tenon::cummin");
  logcumsumexp_op.declare({
      .name = "tenon::logcumsumexp",
      .arguments = {"self", "dim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape =
          [](const Tensor& self, int64_t dim) {
            check_floating("self", self);
            return scan_shape(self, dim);
          },
      .reference = [](const Tensor& self,
                      int64_t dim) { return running_log_sums(widen(self), dim).to(self.dtype()); },
      .gradient = logcumsumexp_gradient,
  });
  op::cumsum.declare({
      .name = "tenon::cumsum",
      .arguments = {"self", "dim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = scan_shape,
      .reference = scan_reference<false>,
      .gradient =
          [](Recorder& /*recorder*/, const Tensor& /*self*/, int64_t dim) {
            return [dim](BackwardPass& pass) {
              pass.set(0, reversed(reversed(pass.grad(), dim).cumsum(dim), dim));
            };
          },
  });
  op::cumprod.declare({
      .name = "tenon::cumprod",
      .arguments = {"self", "dim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = scan_shape,
      .reference = scan_reference<true>,
      .gradient =
          [](Recorder& recorder, const Tensor& self, int64_t dim) {
            return [x = recorder.save(self), dim](BackwardPass& pass) {
              pass.set(0, cumprod_gradient(widen(pass.grad()), widen(pass[x]), dim));
            };
          },
  });
  op::prod.declare({
      .name = "tenon::prod",
      .arguments = {"self", "dim", "keepdim"},
      .traits = {.autocast = AutocastClass::Float32},
      .shape = prod_shape,
      .reference = prod_reference,
      .gradient = prod_gradient,
  });
}

Tensor Tensor::logcumsumexp(int64_t dim) const { return tenon::logcumsumexp(*this, dim); }
Tensor logcumsumexp(const Tensor& self, int64_t dim) { return logcumsumexp_op(self, dim); }

Tensor Tensor::prod(std::optional<Dtype> dtype) const {
  return dtype ? op::prod(to(*dtype), {}, false).to(*dtype) : op::prod(*this, {}, false);
}
Tensor Tensor::prod(int64_t dim, bool keepdim, std::optional<Dtype> dtype) const {
  return dtype ? op::prod(to(*dtype), dim, keepdim).to(*dtype) : op::prod(*this, dim, keepdim);
}

std::tuple<Tensor, Tensor> Tensor::cummax(int64_t dim) const { return op::cummax(*this, dim); }
std::tuple<Tensor, Tensor> Tensor::cummin(int64_t dim) const { return op::cummin(*this, dim); }

#define TENON_DEFINE_SCAN(name)                                                                        \
  Tensor Tensor::name(int64_t dim, std::optional<Dtype> dtype) const {                                 \
    return dtype ? op::name(to(*dtype), dim).to(*dtype) : op::name(*this, dim);                        \
  }                                                                                                    \
  Tensor& Tensor::name##_(int64_t dim, std::optional<Dtype> dtype) const {                             \
    TENON_CHECK(dtype.value_or(this->dtype()) == this->dtype(), #name "_: it cannot turn {} into {}",  \
                this->dtype(), *dtype);                                                                \
    return overwrite(#name "_", *this, [&](const Tensor& old) { return old.name(dim, old.dtype()); }); \
  }
TENON_DEFINE_SCAN(cumsum)
TENON_DEFINE_SCAN(cumprod)

}  // namespace tenon
