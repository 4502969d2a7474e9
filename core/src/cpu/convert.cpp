#include <cstring>

#include "core/src/tensor/visit_dtype.h"
#include "strided_copy.h"

namespace tenon::detail {
namespace {

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To, float>(value);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    // C++ leaves NaN and values out of range undefined; give what x86 gives, on every CPU.
    using Wide = std::conditional_t<std::is_same_v<To, int32_t>, int32_t, int64_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::lowest();
    const bool in_range = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
    return static_cast<To>(in_range ? static_cast<Wide>(value) : kLowest);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

template <class To, class From>
void convert_run(void* to_bytes, int64_t to_step, const void* from_bytes, int64_t from_step, int64_t count) {
  To* to = static_cast<To*>(to_bytes);
  const From* from = static_cast<const From*>(from_bytes);
  // Only the common pairs get loops that vectorise; a hundred of them would swell the build.
  constexpr bool kCommon = std::is_same_v<To, From> || std::is_same_v<To, float> ||
                           std::is_same_v<From, float> ||
                           (std::is_same_v<To, int64_t> && std::is_integral_v<From>);
  if (kCommon && to_step == 1 && from_step == 0) {
    const To value = convert<To>(*from);
    for (int64_t i = 0; i < count; ++i) to[i] = value;
  } else if (kCommon && to_step == 1 && from_step == 1) {
    if constexpr (std::is_same_v<To, From>) {
      std::memmove(to, from, count * sizeof(To));
    } else if constexpr (requires { convert_contiguous(to, from, count); }) {
      convert_contiguous(to, from, count);
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = convert<To>(from[i * from_step]);
  }
}

}  // namespace

ConvertRun converter(Dtype to, Dtype from) {
  return visit_dtype(to, [from]<class To>() {
    return visit_dtype(from, []<class From>() -> ConvertRun { return convert_run<To, From>; });
  });
}

}  // namespace tenon::detail
