// The norms of vectors and matrices, in the spelling of linalg.

#include <cmath>

#include "matrices.h"
#include "tenon/linalg.h"

namespace tenon {
namespace {

Tensor converted(const Tensor& self, std::optional<Dtype> dtype) {
  check_floating("self", self);
  TENON_CHECK(!dtype || promote_types(self.dtype(), *dtype) == *dtype,
              "the dtype must be able to hold every value of {}, got {}", self.dtype(), *dtype);
  return dtype ? self.to(*dtype) : self;
}

// Calls `reduce` with the matrices in the last two dimensions.
template <class Reduce>
Tensor matrix_norm_by(const Tensor& self, IntArrayRef dim, bool keepdim, std::optional<Dtype> dtype,
                      const Reduce& reduce) {
  return named("linalg_matrix_norm", [&] {
    TENON_CHECK(self.dim() >= 2 && dim.size() == 2, "needs two dimensions to reduce, got {} for shape {}",
                dim, self.sizes());
    return reduce(converted(self, dtype).movedim(dim, {-2, -1}))
        .view(reduced_sizes(self.sizes(), dim, keepdim));
  });
}

}  // namespace

Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord, OptionalIntArrayRef dim, bool keepdim,
                          std::optional<Dtype> dtype) {
  return named("linalg_vector_norm", [&] { return converted(self, dtype).norm(ord, dim, keepdim); });
}

Tensor linalg_matrix_norm(const Tensor& self, const Scalar& ord, IntArrayRef dim, bool keepdim,
                          std::optional<Dtype> dtype) {
  return matrix_norm_by(self, dim, keepdim, dtype, [p = ord.toDouble()](const Tensor& matrices) {
    TENON_CHECK(std::abs(p) == 1 || std::abs(p) == 2 || std::isinf(p),
                "the order must be 1, 2 or infinity, or the negative of one, got {}", p);
    const Tensor candidates =
        std::abs(p) == 2 ? linalg_svdvals(matrices) : matrices.norm(1, std::isinf(p) ? -1 : -2);
    if (p > 0 && candidates.size(-1) == 0) return candidates.sum(-1);
    return p > 0 ? candidates.amax(-1) : candidates.amin(-1);
  });
}

Tensor linalg_matrix_norm(const Tensor& self, std::string_view ord, IntArrayRef dim, bool keepdim,
                          std::optional<Dtype> dtype) {
  return matrix_norm_by(self, dim, keepdim, dtype, [&](const Tensor& matrices) {
    TENON_CHECK(ord == "fro" || ord == "nuc", "the order must be 'fro' or 'nuc', got '{}'", ord);
    return ord == "fro" ? matrices.norm(2, {-2, -1}) : linalg_svdvals(matrices).sum(-1);
  });
}

Tensor linalg_norm(const Tensor& self, const std::optional<Scalar>& ord, OptionalIntArrayRef dim,
                   bool keepdim, std::optional<Dtype> dtype) {
  const int64_t count = dim.has_value() ? std::ssize(dim) : self.dim();
  TENON_CHECK((!ord && !dim.has_value()) || count == 1 || count == 2,
              "linalg_norm: needs one or two dimensions to reduce, got {} for shape {}", count, self.sizes());
  if (!ord || count == 1) return linalg_vector_norm(self, ord.value_or(2), dim, keepdim, dtype);
  return dim.has_value() ? linalg_matrix_norm(self, *ord, dim, keepdim, dtype)
                         : linalg_matrix_norm(self, *ord, {0, 1}, keepdim, dtype);
}

Tensor linalg_cond(const Tensor& a, const std::optional<Scalar>& p) {
  return named("linalg_cond", [&] {
    const double order = p ? p->toDouble() : 2;
    if (std::abs(order) != 2) return linalg_matrix_norm(a, order) * linalg_matrix_norm(linalg_inv(a), order);
    const Tensor values = linalg_svdvals(a);
    if (values.size(-1) == 0) return values.sum(-1);
    return values.select(-1, order > 0 ? 0 : -1) / values.select(-1, order > 0 ? -1 : 0);
  });
}

}  // namespace tenon
