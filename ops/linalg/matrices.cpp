#include "matrices.h"

#include "autograd/src/call/autocasting.h"

namespace tenon {

std::string name_of_matrix(IntArrayRef batch, int64_t index) {
  if (batch.empty()) return "the matrix";
  DimVector place = batch;
  for (size_t d = batch.size(); d-- > 0; index /= batch[d]) place[d] = index % batch[d];
  return detail::message("matrix {} of the batch", {IntArrayRef(place)});
}

void check_matrices(const char* name, const Tensor& a) {
  check_floating(name, a);
  TENON_CHECK(a.dim() >= 2, "'{}' must be a matrix or a batch of them, got shape {}", name, a.sizes());
  TENON_CHECK(std::max(a.size(-2), a.size(-1)) <= INT32_MAX,
              "the sides of '{}' must be below 2^31, got shape {}", name, a.sizes());
}

void check_square(const char* name, const Tensor& a) {
  check_matrices(name, a);
  TENON_CHECK(a.size(-2) == a.size(-1), "'{}' must be a square matrix or a batch of them, got shape {}", name,
              a.sizes());
}

Tensor in_full_precision(const Tensor& a) {
  Tensor cast = detail::AutocastAs(AutocastClass::Float32)(a);
  TENON_CHECK(cast.dtype() == kFloat32 || cast.dtype() == kFloat64, "needs float32 or float64, got {}",
              a.dtype());
  return cast;
}

Tensor identity_like(const Tensor& a) {
  return eye(a.size(-1), a.options().requires_grad(false)).expand_as(a);
}

}  // namespace tenon
