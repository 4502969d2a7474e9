#include "stored_type.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tenon/error.h"

namespace tenon::detail {
namespace {

template <class Stored, class Value>
void cast(const void* stored, void* values, int64_t count) {
  std::copy_n(static_cast<const Stored*>(stored), count, static_cast<Value*>(values));
}

void uint64_to_int64(const void* stored, void* values, int64_t count) {
  const auto* numbers = static_cast<const uint64_t*>(stored);
  const uint64_t* large = std::find_if(numbers, numbers + count, [](uint64_t n) { return n > INT64_MAX; });
  TENON_CHECK(large == numbers + count,
              "the tensor holds the uint64 value {}, which does not fit in int64; Tenon reads uint64 tensors "
              "as int64",
              std::to_string(*large));
  cast<uint64_t, int64_t>(stored, values, count);
}

// A sign, an exponent and a mantissa, with denormal numbers.
float minifloat(int bits, int mantissa_bits, int bias) {
  const int exponent = (bits & 0x7F) >> mantissa_bits;
  const int one = 1 << mantissa_bits;
  const int mantissa = bits % one + (exponent > 0 ? one : 0);
  const float magnitude =
      std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
  return bits >= 0x80 ? -magnitude : magnitude;
}

// The kinds differ in which patterns they give up for NaN and infinity.
BFloat16 e4m3fn(int bits) { return (bits & 0x7F) == 0x7F ? NAN : minifloat(bits, 3, 7); }
BFloat16 e4m3fnuz(int bits) { return bits == 0x80 ? NAN : minifloat(bits, 3, 8); }
BFloat16 e5m2fnuz(int bits) { return bits == 0x80 ? NAN : minifloat(bits, 2, 16); }
BFloat16 e5m2(int bits) { return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(bits << 8))); }
// A bare exponent. Its least value, 2^-127, is a denormal bfloat16.
BFloat16 e8m0fnu(int bits) {
  return bits == 0xFF ? BFloat16(NAN)
                      : std::bit_cast<BFloat16>(static_cast<uint16_t>(bits == 0 ? 0x40 : bits << 7));
}

// bfloat16 holds every value of every 8-bit float.
template <BFloat16 (*decode)(int)>
void float8_to_bfloat16(const void* stored, void* values, int64_t count) {
  static const auto table = [] {
    std::array<BFloat16, 256> all{};
    for (int bits = 0; bits < 256; ++bits) all[bits] = decode(bits);
    return all;
  }();
  const auto* bytes = static_cast<const uint8_t*>(stored);
  std::transform(bytes, bytes + count, static_cast<BFloat16*>(values),
                 [](uint8_t bits) { return table[bits]; });
}

// Tenon's own dtypes come first, for stored_type_of.
constexpr StoredType kTypes[] = {
    // A C++ bool must be exactly 0 or 1, and a file's need not be.
    {"bool", "BoolStorage", "BOOL", "b1", 1, kBool, cast<uint8_t, bool>},
    {"uint8", "ByteStorage", "U8", "u1", 1, kUInt8},
    {"int8", "CharStorage", "I8", "i1", 1, kInt8},
    {"int16", "ShortStorage", "I16", "i2", 2, kInt16},
    {"int32", "IntStorage", "I32", "i4", 4, kInt32},
    {"int64", "LongStorage", "I64", "i8", 8, kInt64},
    {"float16", "HalfStorage", "F16", "f2", 2, kFloat16},
    {"bfloat16", "BFloat16Storage", "BF16", "", 2, kBFloat16},
    {"float32", "FloatStorage", "F32", "f4", 4, kFloat32},
    {"float64", "DoubleStorage", "F64", "f8", 8, kFloat64},
    {"uint16", "", "U16", "u2", 2, kInt32, cast<uint16_t, int32_t>},
    {"uint32", "", "U32", "u4", 4, kInt64, cast<uint32_t, int64_t>},
    {"uint64", "", "U64", "u8", 8, kInt64, uint64_to_int64, true},
    {"float8_e4m3fn", "", "F8_E4M3", "", 1, kBFloat16, float8_to_bfloat16<e4m3fn>},
    {"float8_e4m3fnuz", "", "F8_E4M3FNUZ", "", 1, kBFloat16, float8_to_bfloat16<e4m3fnuz>},
    {"float8_e5m2", "", "F8_E5M2", "", 1, kBFloat16, float8_to_bfloat16<e5m2>},
    {"float8_e5m2fnuz", "", "F8_E5M2FNUZ", "", 1, kBFloat16, float8_to_bfloat16<e5m2fnuz>},
    {"float8_e8m0fnu", "", "F8_E8M0", "", 1, kBFloat16, float8_to_bfloat16<e8m0fnu>},
};

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::* format, std::string_view name) {
  const StoredType* found = std::ranges::find(kTypes, name, format);
  return name.empty() || found == std::end(kTypes) ? nullptr : found;
}

const StoredType& stored_type_of(Dtype dtype) {
  return *std::ranges::find(kTypes, dtype, &StoredType::dtype);
}

}  // namespace tenon::detail
