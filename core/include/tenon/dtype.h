#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "tenon/half.h"

namespace tenon {

/// The type of a tensor's elements.
enum class Dtype : uint8_t { Bool, Byte, Char, Short, Int, Long, Half, BFloat16, Float, Double };
using ScalarType = Dtype;

/// The dtype constants. The first group is named by bit width, and the second holds aliases such as `kLong`.
inline constexpr Dtype kBool = Dtype::Bool;
inline constexpr Dtype kUInt8 = Dtype::Byte;
inline constexpr Dtype kInt8 = Dtype::Char;
inline constexpr Dtype kInt16 = Dtype::Short;
inline constexpr Dtype kInt32 = Dtype::Int;
inline constexpr Dtype kInt64 = Dtype::Long;
inline constexpr Dtype kFloat16 = Dtype::Half;
inline constexpr Dtype kBFloat16 = Dtype::BFloat16;
inline constexpr Dtype kFloat32 = Dtype::Float;
inline constexpr Dtype kFloat64 = Dtype::Double;

inline constexpr Dtype kByte = kUInt8;
inline constexpr Dtype kChar = kInt8;
inline constexpr Dtype kShort = kInt16;
inline constexpr Dtype kInt = kInt32;
inline constexpr Dtype kLong = kInt64;
inline constexpr Dtype kHalf = kFloat16;
inline constexpr Dtype kFloat = kFloat32;
inline constexpr Dtype kDouble = kFloat64;
inline constexpr Dtype kF16 = kFloat16, kF32 = kFloat32, kF64 = kFloat64;
inline constexpr Dtype kU8 = kUInt8, kI8 = kInt8, kI16 = kInt16, kI32 = kInt32, kI64 = kInt64;

namespace detail {

// Each dtype with its C++ type and its name.
#define TENON_FOR_EACH_DTYPE(X)      \
  X(kBool, bool, "bool")             \
  X(kUInt8, uint8_t, "uint8")        \
  X(kInt8, int8_t, "int8")           \
  X(kInt16, int16_t, "int16")        \
  X(kInt32, int32_t, "int32")        \
  X(kInt64, int64_t, "int64")        \
  X(kFloat16, Half, "float16")       \
  X(kBFloat16, BFloat16, "bfloat16") \
  X(kFloat32, float, "float32")      \
  X(kFloat64, double, "float64")

inline constexpr int kDtypeCount = 10;

template <class T>
struct DtypeOf;
#define TENON_DTYPE_OF(dtype, type, name) \
  template <>                             \
  struct DtypeOf<type> : std::integral_constant<Dtype, dtype> {};
TENON_FOR_EACH_DTYPE(TENON_DTYPE_OF)
#undef TENON_DTYPE_OF

}  // namespace detail

/// The dtype whose elements have C++ type T.
template <class T>
// NOLINTNEXTLINE(readability-identifier-naming): it reads as a function of its type
inline constexpr Dtype dtype_of = detail::DtypeOf<std::remove_cv_t<T>>::value;

/// Whether `dtype` is float16, bfloat16, float32 or float64.
constexpr bool is_floating_point(Dtype dtype) { return dtype >= kFloat16 && dtype <= kFloat64; }

/// Bytes per element.
constexpr int64_t element_size(Dtype dtype) {
  constexpr int8_t kSizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

/// Returns the common dtype to which values of `a` and `b` are promoted.
Dtype promote_types(Dtype a, Dtype b);

/// Whether a result of dtype `from` may be written in place to a tensor of dtype `to`. This is allowed unless
/// `to` is in a lower category (bool < integer < floating point).
bool can_cast(Dtype from, Dtype to);

/// Returns the dtype's name, such as `float32`.
std::string to_string(Dtype dtype);
std::ostream& operator<<(std::ostream& out, Dtype dtype);

/// A set of dtypes, such as those that a kernel supports. Construct it from one dtype or from a braced list.
class DtypeSet {
 public:
  constexpr DtypeSet(Dtype dtype) : bits_(1U << static_cast<int>(dtype)) {}
  constexpr DtypeSet(std::initializer_list<Dtype> dtypes) {
    for (const Dtype dtype : dtypes) bits_ |= DtypeSet(dtype).bits_;
  }
  constexpr bool contains(Dtype dtype) const { return (bits_ & DtypeSet(dtype).bits_) != 0; }

 private:
  uint32_t bits_ = 0;
};

/// The usual sets for Op::add_kernel and Backend::dtypes.
inline constexpr DtypeSet kFloatingDtypes{kFloat16, kBFloat16, kFloat32, kFloat64};
inline constexpr DtypeSet kAllDtypes{kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                                     kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};

}  // namespace tenon
