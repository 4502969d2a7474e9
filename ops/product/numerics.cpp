#include "tenon/numerics.h"

#include <cmath>
#include <numbers>

#include "ops/support/rules.h"

namespace tenon {
namespace {

Tensor widened_real(const Tensor& x) { return widen(x.to(real_dtype(x.dtype()))); }

// Gives `total` twice the area of each trapezoid, in the widened dtype.
template <class Total>
Tensor integral(const char* name, const Tensor& y, const Tensor& x, const Scalar& dx, int64_t dim,
                const Total& total) {
  return named(name, [&] {
    TENON_CHECK(y.dim() > 0 && y.dtype() != kBool && (!x.defined() || (x.dim() > 0 && x.dtype() != kBool)),
                "needs tensors of numbers with at least one dimension");
    const int64_t from_end = detail::wrap_dim(dim, y.dim()) - y.dim();
    const Tensor heights = widened_real(y);
    const Tensor sums = heights.slice(from_end, 1) + heights.slice(from_end, 0, -1);
    if (!x.defined()) return (total(sums, from_end) * (dx.toDouble() / 2)).to(real_dtype(y.dtype()));
    const Tensor points = x.dim() == 1 ? along_dim(x, from_end + y.dim(), y.dim()) : x;
    TENON_CHECK(points.dim() >= -from_end && points.size(from_end) == y.size(from_end),
                "x of shape {} does not have a point for each of the {} values of y", x.sizes(),
                y.size(from_end));
    // Whole numbers are subtracted first, since large ones, such as times, would round to the same float.
    const Tensor widths = diff(x.is_floating_point() ? widen(points) : points.to(kInt64), 1, from_end);
    return (total(sums * widths, from_end) / 2).to(real_dtype(promote_types(x.dtype(), y.dtype())));
  });
}

constexpr auto kWhole = [](const Tensor& areas, int64_t dim) { return areas.sum(dim); };
constexpr auto kRunning = [](const Tensor& areas, int64_t dim) { return areas.cumsum(dim); };

// `height` is a function of the place in the window, from 0 to 1.
template <class Height>
Tensor window(const char* name, int64_t length, bool periodic, const TensorOptions& options,
              const Height& height) {
  return named(name, [&] {
    Tensor result = ones({length}, options);
    check_floating("the window", result);
    if (length > 1)
      result.detach().copy_(height(arange(length, kFloat64) / (periodic ? length : length - 1)));
    return result;
  });
}

Tensor cosine_of_turns(const Tensor& turns) { return (turns * (2 * std::numbers::pi)).cos(); }

}  // namespace

Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta,
             const Scalar& alpha) {
  return named("addmv", [&] {
    TENON_CHECK(self.dim() <= 1 && vec.dim() == 1, "needs vectors, got shapes {} and {}", self.sizes(),
                vec.sizes());
    return self.unsqueeze(-1).addmm(mat, vec.unsqueeze(1), beta, alpha).squeeze(1);
  });
}

Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  return named("addr", [&] {
    TENON_CHECK(vec1.dim() == 1 && vec2.dim() == 1, "needs two vectors, got shapes {} and {}", vec1.sizes(),
                vec2.sizes());
    const Dtype dtype = promote_types(self.dtype(), promote_types(vec1.dtype(), vec2.dtype()));
    for (const Scalar& factor : {beta, alpha}) {
      TENON_CHECK(
          (!factor.isBoolean() || dtype == kBool) && (!factor.isFloatingPoint() || is_floating_point(dtype)),
          "beta and alpha must be numbers of a kind that {} holds", dtype);
    }
    // The sum of bools is their logical or.
    const auto counted = [&](const Tensor& x) { return x.to(dtype == kBool ? kInt64 : dtype); };
    const auto scale = [&](const Scalar& factor) {
      return dtype == kBool ? Scalar(factor.toBool() ? 1 : 0) : factor;
    };
    return counted(self)
        .addmm(counted(vec1).unsqueeze(1), counted(vec2).unsqueeze(0), scale(beta), scale(alpha))
        .to(dtype);
  });
}

Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
              const Scalar& alpha) {
  return named("addbmm", [&] {
    TENON_CHECK(batch1.dim() == 3 && batch2.dim() == 3 && batch1.size(0) == batch2.size(0) &&
                    batch1.size(2) == batch2.size(1),
                "needs shapes [b,n,k] and [b,k,m], got {} and {}", batch1.sizes(), batch2.sizes());
    return self.addmm(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha);
  });
}

Tensor inner(const Tensor& self, const Tensor& other) {
  return named("inner", [&] {
    if (self.dim() == 0 || other.dim() == 0) return self * other;
    TENON_CHECK(self.size(-1) == other.size(-1),
                "the last dimensions must be equally long, got shapes {} and {}", self.sizes(),
                other.sizes());
    return tensordot(self, other, -1, -1);
  });
}

Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return integral("trapezoid", y, x, 1, dim, kWhole);
}
Tensor trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return integral("trapezoid", y, {}, dx, dim, kWhole);
}
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  return integral("cumulative_trapezoid", y, x, 1, dim, kRunning);
}
Tensor cumulative_trapezoid(const Tensor& y, const Scalar& dx, int64_t dim) {
  return integral("cumulative_trapezoid", y, {}, dx, dim, kRunning);
}

Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return named("renorm", [&] {
    check_floating("self", self);
    TENON_CHECK(self.dim() >= 2, "needs at least 2 dimensions, got shape {}", self.sizes());
    TENON_CHECK(p.toDouble() > 0 && maxnorm.toDouble() >= 0,
                "p must be positive, and maxnorm must not be negative");
    const Tensor wide = widen(self);
    const Tensor norms = wide.movedim(dim, 0).flatten(1).norm(p, 1);
    const Tensor fits = ~(norms > maxnorm);
    const Tensor factors = (maxnorm.toDouble() / (norms.masked_fill(fits, 1) + 1e-7)).masked_fill(fits, 1);
    return (wide * along_dim(factors, detail::wrap_dim(dim, self.dim()), self.dim())).to(self.dtype());
  });
}

Tensor hann_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return window("hann_window", window_length, periodic, options,
                [](const Tensor& t) { return 0.5 - 0.5 * cosine_of_turns(t); });
}

Tensor hamming_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return window("hamming_window", window_length, periodic, options,
                [](const Tensor& t) { return 0.54 - 0.46 * cosine_of_turns(t); });
}

Tensor blackman_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return window("blackman_window", window_length, periodic, options, [](const Tensor& t) {
    return 0.42 - 0.5 * cosine_of_turns(t) + 0.08 * cosine_of_turns(2 * t);
  });
}

Tensor bartlett_window(int64_t window_length, bool periodic, const TensorOptions& options) {
  return window("bartlett_window", window_length, periodic, options,
                [](const Tensor& t) { return 1 - (2 * t - 1).abs(); });
}

Tensor special_ndtr(const Tensor& self) {
  return ((widened_real(self) / -std::numbers::sqrt2).erfc() / 2).to(real_dtype(self.dtype()));
}

Tensor mvlgamma(const Tensor& self, int64_t p) {
  TENON_CHECK(p >= 1 && self.dtype() != kBool, "mvlgamma: needs numbers and a p of at least 1, got {} and {}",
              self.dtype(), p);
  const Tensor x = widened_real(self);
  const Tensor terms = (x.unsqueeze(-1) - arange(p, x.options()) / 2).lgamma();
  return (terms.sum(-1) + static_cast<double>(p * (p - 1)) / 4 * std::log(std::numbers::pi))
      .to(real_dtype(self.dtype()));
}

}  // namespace tenon
