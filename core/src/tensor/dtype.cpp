#include "tenon/dtype.h"

#include <algorithm>
#include <ostream>

#include "promotion.h"
#include "tenon/scalar.h"

namespace tenon {
namespace {

// Bool, then integers, then floating point.
int kind_of(Dtype dtype) {
  if (is_floating_point(dtype)) return 2;
  return dtype == kBool ? 0 : 1;
}

}  // namespace

Dtype promote_types(Dtype a, Dtype b) {
  // Dtypes are declared from narrow to wide; in two pairs neither holds the other.
  const auto [low, high] = std::minmax(a, b);
  if (low == kUInt8 && high == kInt8) return kInt16;
  if (low == kFloat16 && high == kBFloat16) return kFloat32;
  return high;
}

bool can_cast(Dtype from, Dtype to) { return kind_of(from) <= kind_of(to); }

Dtype detail::promoted_dtype(ArrayRef<const Tensor*> operands) {
  std::optional<Dtype> by_rank[3];  // numbers, 0-dimensional tensors, other tensors
  for (const Tensor* operand : operands) {
    Dtype dtype = operand->dtype();
    int rank = operand->dim() == 0 ? 1 : 2;
    if (operand->impl().is_wrapped_number) {
      rank = 0;
      if (dtype == kFloat64) dtype = kFloat32;
    }
    by_rank[rank] = promote_types(by_rank[rank].value_or(dtype), dtype);
  }
  Dtype result = kBool;
  for (const std::optional<Dtype>& dtype : by_rank) {
    if (dtype && can_cast(result, *dtype)) result = *dtype;
  }
  return result;
}

Dtype result_type(const Tensor& a, const Tensor& b) { return detail::promoted_dtype({&a, &b}); }
Dtype result_type(const Tensor& a, const Scalar& b) { return result_type(a, detail::wrap_number(b)); }

std::string to_string(Dtype dtype) {
#define TENON_DTYPE_NAME(constant, type, name) \
  if (dtype == (constant)) return name;
  TENON_FOR_EACH_DTYPE(TENON_DTYPE_NAME)
#undef TENON_DTYPE_NAME
  return "unknown dtype";
}

std::ostream& operator<<(std::ostream& out, Dtype dtype) { return out << to_string(dtype); }

}  // namespace tenon
