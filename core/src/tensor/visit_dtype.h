#pragma once

#include <limits>
#include <type_traits>

#include "tenon/dtype.h"
#include "tenon/error.h"

namespace tenon::detail {

/// Calls `body.operator()<T>()` with the C++ type of `dtype`.
template <class Body>
decltype(auto) visit_dtype(Dtype dtype, const Body& body) {
  switch (dtype) {
#define TENON_VISIT_CASE(constant, type, name) \
  case constant:                               \
    return body.template operator()<type>();
    TENON_FOR_EACH_DTYPE(TENON_VISIT_CASE)
#undef TENON_VISIT_CASE
  }
  TENON_FAIL("the value {} is not a valid dtype", static_cast<int>(dtype));
}

/// Kernels compute in one of three dtypes: float32 for itself and the 16-bit floats, float64, and int64
/// for the integers and bool. Narrowing an int64 result wraps just as narrow arithmetic would have.
constexpr Dtype widened(Dtype dtype) {
  if (!is_floating_point(dtype)) return kInt64;
  return dtype == kFloat64 ? kFloat64 : kFloat32;
}

/// The type in which values that are stored as T are computed: float for the 16-bit floats, and else T.
template <class T>
using Wide = std::conditional_t<std::is_class_v<T>, float, T>;

/// Calls `body.operator()<T>()` with the C++ type of a floating-point dtype.
template <class Body>
decltype(auto) visit_floating(Dtype dtype, const Body& body) {
  if (dtype == kFloat32) return body.template operator()<float>();
  if (dtype == kBFloat16) return body.template operator()<BFloat16>();
  if (dtype == kFloat16) return body.template operator()<Half>();
  return body.template operator()<double>();
}

/// Calls `body.operator()<T>()` with the type in which a floating-point dtype is computed.
template <class Body>
decltype(auto) visit_real(Dtype dtype, const Body& body) {
  if (dtype == kFloat64) return body.template operator()<double>();
  return body.template operator()<float>();
}

/// Calls `body.operator()<T>()` with the C++ type of `widened(dtype)`.
template <class Body>
decltype(auto) visit_widened(Dtype dtype, const Body& body) {
  if (widened(dtype) == kFloat32) return body.template operator()<float>();
  if (dtype == kFloat64) return body.template operator()<double>();
  return body.template operator()<int64_t>();
}

}  // namespace tenon::detail
