// Runs of elements from one dtype to another.

#include <cstring>

#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/convert.cpp"
#include <hwy/foreach_target.h>

#include "pack-inl.h"

#ifndef TENON_CONVERT_ONE
#define TENON_CONVERT_ONE
namespace tenon::cpu {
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
    using Whole = std::conditional_t<std::is_same_v<To, int32_t>, int32_t, int64_t>;
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<Whole>::lowest());
    const From held = std::isless(std::abs(value), -kLowest) ? value : kLowest;
    return static_cast<To>(static_cast<Whole>(held));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

// The compiler does not vectorise loads of bools.
template <class T>
using Readable = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class To, class From>
struct Conversion {
  using Target = To;
  using Source = From;
};

}  // namespace
}  // namespace tenon::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

template <class Types, class To = typename Types::Target, class From = typename Types::Source>
HWY_NOINLINE void convert_array(To* to, const From* from, int64_t count) {
  if constexpr (std::is_class_v<To> || std::is_class_v<From>) {
    for_each_pack(count, [=](auto at) HWY_ATTR { at.store(to, at.load(from)); });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  }
}

// Steps of 0, -1 and 2 are what broadcasts, flips and halving give, and the compiler can vectorise them.
template <class T>
HWY_NOINLINE void copy_steps(T* __restrict to, const T* __restrict from, int64_t step, int64_t count) {
  const auto copy = [=](auto by) HWY_ATTR {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * by];
  };
  if (step == 0) return copy(std::integral_constant<int64_t, 0>());
  if (step == -1) return copy(std::integral_constant<int64_t, -1>());
  step == 2 ? copy(std::integral_constant<int64_t, 2>()) : copy(step);
}

// The runs do not overlap, and are at least a vector long.
template <class Byte>
HWY_NOINLINE void copy_vectors(Byte* to, const Byte* from, int64_t size_bytes) {
  constexpr int64_t kBytes = PackOf<Byte>::kLanes;
  if (kBytes == 1) return static_cast<void>(std::memcpy(to, from, size_bytes));
  store(to, load(from));
  const auto first_aligned = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kBytes);
  for (int64_t i = first_aligned; i + kBytes < size_bytes; i += kBytes) store(to + i, load(from + i));
  store(to + size_bytes - kBytes, load(from + size_bytes - kBytes));
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

constexpr int64_t kShortRun = 8;
constexpr int64_t kBlock = 512;

template <class T>
constexpr bool kIsComputed =
    std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, int64_t>;

// Only the pairs with a dtype that kernels compute in get SIMD loops; a hundred would swell the build.
template <class To, class From>
void convert_contiguous(To* to, const From* from, int64_t count) {
  constexpr bool kHasFloat = std::is_same_v<To, float> || std::is_same_v<From, float>;
  if constexpr ((std::is_class_v<To> || std::is_class_v<From>) && !kHasFloat) {
    float floats[kBlock];
    for (int64_t done = 0; done < count; done += kBlock) {
      convert_contiguous(floats, from + done, std::min(kBlock, count - done));
      convert_contiguous(to + done, floats, std::min(kBlock, count - done));
    }
  } else if constexpr (kIsComputed<To> || kIsComputed<From>) {
    using Types = Conversion<To, From>;
    TENON_FOR_TARGET(convert_array<Types>)(to, from, count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  }
}

// From 2 KiB on, glibc copies with `rep movsb`. Zen 3 runs that ten times slower if the two addresses are
// aligned differently, as they are in most joins, pads and slices.
void move_bytes(void* to, const void* from, int64_t size_bytes) {
  const int64_t distance = reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
  if (size_bytes < 2048 || distance % 32 == 0 || std::abs(distance) < size_bytes)
    return static_cast<void>(std::memmove(to, from, size_bytes));
  TENON_FOR_TARGET(copy_vectors<uint8_t>)(static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from),
                                          size_bytes);
}

// Between elements of one dtype, which T has the size of.
template <class T>
void copy_run(void* to_bytes, int64_t to_step, const void* from_bytes, int64_t from_step, int64_t count) {
  using Element [[gnu::may_alias]] = T;
  auto* to = static_cast<Element*>(to_bytes);
  const auto* from = static_cast<const Element*>(from_bytes);
  if (to_step == 1 && from_step == 1) {
    move_bytes(to, from, count * int64_t{sizeof(T)});
  } else if (to_step == 1 && count > 2 * kShortRun) {
    TENON_FOR_TARGET(copy_steps<T>)(static_cast<T*>(to_bytes), static_cast<const T*>(from_bytes), from_step,
                                    count);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

detail::ConvertRun copier(int64_t size_bytes) {
  constexpr detail::ConvertRun kBySize[] = {copy_run<uint8_t>, copy_run<uint16_t>, copy_run<uint32_t>,
                                            copy_run<uint64_t>};
  return kBySize[std::countr_zero(static_cast<uint64_t>(size_bytes))];
}

// Elements with gaps between them are moved to or from a block in which they have none.
template <class To, class From>
void convert_run(void* to_bytes, int64_t to_step, const void* from_bytes, int64_t from_step, int64_t count) {
  To* to = static_cast<To*>(to_bytes);
  const From* from = static_cast<const From*>(from_bytes);
  if (count < kShortRun) {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = convert<To>(from[i * from_step]);
  } else if (from_step == 0) {
    const To value = convert<To>(*from);
    copier(sizeof(To))(to, to_step, &value, 0, count);
  } else if (to_step == 1 && from_step == 1) {
    convert_contiguous(to, from, count);
  } else {
    From sources[kBlock];
    To results[kBlock];
    for (int64_t done = 0; done < count; done += kBlock) {
      const int64_t size = std::min(kBlock, count - done);
      if (from_step != 1) copier(sizeof(From))(sources, 1, from + done * from_step, from_step, size);
      convert_contiguous(to_step == 1 ? to + done : results, from_step == 1 ? from + done : sources, size);
      if (to_step != 1) copier(sizeof(To))(to + done * to_step, to_step, results, 1, size);
    }
  }
}

}  // namespace
}  // namespace tenon::cpu

tenon::detail::ConvertRun tenon::detail::converter(Dtype to, Dtype from) {
  if (to == from) return cpu::copier(element_size(to));
  return visit_dtype(to, [from]<class To>() {
    return visit_dtype(from, []<class From>() -> ConvertRun {
      if constexpr (std::is_same_v<To, From>)
        return nullptr;
      else
        return cpu::convert_run<To, cpu::Readable<From>>;
    });
  });
}
#endif
