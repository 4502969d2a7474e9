// The shorthands that count, reduce or scan.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "ops/ordering/ops.h"
#include "ops/support/layer_rules.h"

namespace tenon {

Tensor Tensor::count_nonzero(IntArrayRef dim) const {
  return named("count_nonzero", [&] { return to(kBool).sum(dim); });
}
Tensor Tensor::count_nonzero(std::optional<int64_t> dim) const {
  return count_nonzero(dim ? IntArrayRef(*dim) : IntArrayRef());
}

Tensor diff(const Tensor& self, int64_t n, int64_t dim, const OptionalTensor& prepend,
            const OptionalTensor& append) {
  return named("diff", [&] {
    TENON_CHECK(
        self.dim() > 0 && n >= 0,
        "needs an input with at least one dimension and an order n of at least 0, got shape {} and n = {}",
        self.sizes(), n);
    std::vector<Tensor> parts = {prepend, self, append};
    std::erase_if(parts, [&](const Tensor& part) { return !part.defined(); });
    Tensor result = parts.size() > 1 ? cat(parts, dim) : self;
    if (n == 0) result = self;
    int64_t left = std::min(n, result.size(dim));
    // Without values only the shape matters, and one step gives that.
    if (left > 1 && (result.numel() == 0 || !has_values(result)))
      result = result.slice(dim, std::exchange(left, 1) - 1);
    for (; left > 0; --left) {
      const Tensor later = result.slice(dim, 1);
      const Tensor earlier = result.slice(dim, 0, -1);
      result = result.dtype() == kBool ? later != earlier : later - earlier;
    }
    return result.is_same(self) ? self.clone() : result;
  });
}
Tensor Tensor::diff(int64_t n, int64_t dim) const { return tenon::diff(*this, n, dim); }
Tensor Tensor::diff(int64_t n, int64_t dim, const OptionalTensor& prepend) const {
  return tenon::diff(*this, n, dim, prepend);
}
Tensor Tensor::diff(int64_t n, int64_t dim, const OptionalTensor& prepend,
                    const OptionalTensor& append) const {
  return tenon::diff(*this, n, dim, prepend, append);
}

std::tuple<Tensor, Tensor> Tensor::aminmax(std::optional<int64_t> dim, bool keepdim) const {
  const IntArrayRef dims = dim ? IntArrayRef(*dim) : IntArrayRef();
  return named("aminmax", [&] { return std::tuple(amin(dims, keepdim), amax(dims, keepdim)); });
}

std::tuple<Tensor, Tensor> Tensor::kthvalue(int64_t k, int64_t dim, bool keepdim) const {
  return named("kthvalue", [&] {
    TENON_CHECK(dtype() != kBool, "this operator is not defined for bools");
    TENON_CHECK(k >= 1 && k <= length_of(*this, dim), "k = {} is out of range for dimension {} of shape {}",
                k, dim, sizes());
    Tensor indices = op::sorted_indices(*this, k, dim, false);
    if (k > 1) indices = indices.narrow(dim, -1, 1).contiguous();
    return values_and_indices(*this, dim, indices, keepdim);
  });
}

Tensor Tensor::nansum(OptionalIntArrayRef dim, bool keepdim, std::optional<Dtype> dtype) const {
  return named("nansum", [&] {
    // nan_to_num is one pass, but it would give an infinity no gradient.
    const bool is_one_pass = is_floating_point() && !needs_gradient({this});
    return (is_one_pass ? nan_to_num(0, HUGE_VAL, -HUGE_VAL) : masked_fill(isnan(), 0))
        .sum(dim, keepdim, dtype);
  });
}

Tensor Tensor::nanmean(OptionalIntArrayRef dim, bool keepdim, std::optional<Dtype> dtype) const {
  return named("nanmean", [&] {
    check_floating("self", *this);
    const Tensor values = to(dtype.value_or(this->dtype()));
    check_floating("dtype", values);
    return (widen(values).nansum(dim, keepdim) / eq(*this).sum(dim, keepdim)).to(values.dtype());
  });
}

Tensor Tensor::dist(const Tensor& other, const Scalar& p) const {
  return named("dist", [&] { return sub(other).norm(p); });
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  return named("pairwise_distance", [&] { return (x1 - x2 + eps).norm(p, -1, keepdim); });
}

Tensor bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  return named("bucketize", [&] {
    TENON_CHECK(boundaries.dim() == 1, "the boundaries must be a vector, got shape {}", boundaries.sizes());
    return searchsorted(boundaries, self, out_int32, right);
  });
}

Tensor Tensor::histc(int64_t bins, const Scalar& min, const Scalar& max) const {
  return named("histc", [&] {
    check_floating("self", *this);
    TENON_CHECK(bins > 0, "needs at least one bin, got {}", bins);
    const Tensor x = widen(detach()).reshape({-1});
    double low = min.toDouble();
    double high = max.toDouble();
    if (low == high && numel() > 0 && has_values(x))
      std::tie(low, high) = std::pair(x.min().item<double>(), x.max().item<double>());
    const bool is_constant = low == high;
    if (is_constant) {
      low = std::min(low - 1, std::nextafter(low, -HUGE_VAL));
      high = std::max(high + 1, std::nextafter(high, HUGE_VAL));
    }
    TENON_CHECK(low < high && std::isfinite(high - low), "needs a finite range, got {} to {}", low, high);
    const Tensor inside = (x >= low) & (x <= high);
    // PyTorch's rounding decides the edges, except where float32 would lose the margins or overflow.
    const Tensor place = is_constant || (high - low) * static_cast<double>(bins) > FLT_MAX
                             ? (x.to(kFloat64) - low) / (high - low) * bins
                             : (x - low) * bins / (high - low);
    const Tensor bin = tenon::where(inside, place, 0).to(kInt64).clamp_(0, bins - 1);
    return bin.new_zeros({bins}).scatter_add_(0, bin, inside.to(kInt64)).to(dtype());
  });
}

}  // namespace tenon
