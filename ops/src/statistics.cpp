// The reductions that are composed from sums and extremes.

#include <cmath>

#include "rules.h"

namespace tenon {
namespace {

constinit Op<Tensor(const Tensor&, IntArrayRef, bool)> mean_op, all_op, any_op, logsumexp_op;
constinit Op<Tensor(const Tensor&, IntArrayRef, double, bool)> var_op, std_op, norm_op;

// How many elements go into each result.
double reduced_count(const Tensor& self, IntArrayRef dims) {
  const auto reduced = dim_mask(dims, self.dim());
  double count = 1;
  for (int64_t d = 0; d < self.dim(); ++d) count *= reduced[d] ? static_cast<double>(self.size(d)) : 1;
  return count;
}

// `x` to a power, with the gradient 0 at 0 in place of an infinite one.
Tensor flat_at_zero(const Tensor& x, double power) {
  const Tensor zero = x == 0;
  return x.masked_fill(zero, 1).pow(power).masked_fill(zero, power > 0 ? 0 : INFINITY);
}

Tensor wide_variance(const Tensor& self, IntArrayRef dims, double correction, bool keepdim) {
  check_floating("self", self);
  const Tensor x = widen(self);
  // Centring twice removes the rounding of the first mean, which would swamp a small spread.
  const Tensor shifted = x - x.detach().mean(dims, true);
  return (shifted - shifted.mean(dims, true)).square().sum(dims, keepdim) /
         std::max(reduced_count(x, dims) - correction, 0.0);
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

Tensor norm_reference(const Tensor& self, IntArrayRef dims, double p, bool keepdim) {
  check_floating("self", self);
  const Tensor x = widen(self);
  const auto wide = [&] {
    if (p == 0) return x.ne(0).sum(dims, keepdim);
    if (p == 1) return x.abs().sum(dims, keepdim);
    if (p == 2) return flat_at_zero(x.square().sum(dims, keepdim), 0.5);
    if (std::isinf(p)) return p > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
    return flat_at_zero(flat_at_zero(x.abs(), p).sum(dims, keepdim), 1 / p);
  };
  return wide().to(self.dtype());
}

// As in PyTorch, all and any answer in uint8 for uint8.
Tensor as_truth(const Tensor& answer, const Tensor& self) {
  return self.dtype() == kUInt8 ? answer.to(kUInt8) : answer;
}

template <class Handle>
void declare_composed(Handle& handle, const char* name, const std::vector<std::string>& arguments,
                      decltype(Handle::Declaration::reference) reference) {
  handle.declare(
      {.name = name, .arguments = arguments, .reference = reference, .gradient = kThroughReference});
}

}  // namespace

void declare_statistics() {
  const std::vector<std::string> plain = {"self", "dim", "keepdim"};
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
  declare_composed(logsumexp_op, "tenon::logsumexp", plain, logsumexp_reference);
  declare_composed(norm_op, "tenon::norm", {"self", "dim", "p", "keepdim"}, norm_reference);

  const std::vector<std::string> corrected = {"self", "dim", "correction", "keepdim"};
  declare_composed(var_op, "tenon::var", corrected, [](const Tensor& self, const auto&... rest) {
    return wide_variance(self, rest...).to(self.dtype());
  });
  declare_composed(std_op, "tenon::std", corrected, [](const Tensor& self, const auto&... rest) {
    return flat_at_zero(wide_variance(self, rest...), 0.5).to(self.dtype());
  });
}

Tensor Tensor::mean(std::optional<Dtype> dtype) const { return mean(std::nullopt, false, dtype); }
Tensor Tensor::mean(OptionalIntArrayRef dim, bool keepdim, std::optional<Dtype> dtype) const {
  return mean_op(dtype ? to(*dtype) : *this, dim, keepdim);
}

#define TENON_DEFINE_SPREAD(name)                                                                     \
  Tensor Tensor::name(bool unbiased) const { return name(std::nullopt, unbiased); }                   \
  Tensor Tensor::name(int dim) const { return name(IntArrayRef(dim)); }                               \
  Tensor Tensor::name(OptionalIntArrayRef dim, bool unbiased, bool keepdim) const {                   \
    return name##_op(*this, dim, unbiased ? 1 : 0, keepdim);                                          \
  }                                                                                                   \
  Tensor Tensor::name(OptionalIntArrayRef dim, const std::optional<Scalar>& correction, bool keepdim) \
      const {                                                                                         \
    return name##_op(*this, dim, correction.value_or(1).toDouble(), keepdim);                         \
  }
TENON_DEFINE_SPREAD(var)
TENON_DEFINE_SPREAD(std)

Tensor Tensor::all() const { return all_op(*this, {}, false); }
Tensor Tensor::all(int64_t dim, bool keepdim) const { return all_op(*this, dim, keepdim); }
Tensor Tensor::any() const { return any_op(*this, {}, false); }
Tensor Tensor::any(int64_t dim, bool keepdim) const { return any_op(*this, dim, keepdim); }
Tensor Tensor::logsumexp(IntArrayRef dim, bool keepdim) const { return logsumexp_op(*this, dim, keepdim); }
Tensor Tensor::norm(const Scalar& p) const { return norm(p, {}); }
Tensor Tensor::norm(const std::optional<Scalar>& p, IntArrayRef dim, bool keepdim) const {
  return norm_op(*this, dim, p.value_or(2).toDouble(), keepdim);
}

}  // namespace tenon
