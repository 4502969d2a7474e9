// What comes before each generated kernel of `fuse`. The build embeds this file as text, with Tenon's headers
// in place of their includes and without the system's. NVRTC compiles it with every function on the device.

// As much of the standard library as the formulas use, since NVRTC has none.
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;

#define HUGE_VAL __longlong_as_double(0x7FF0000000000000)

namespace std {
using ::atan2, ::cos, ::erf, ::erfc, ::exp, ::expm1, ::floor, ::fmod, ::isnan, ::log, ::log10, ::log1p,
    ::log2, ::nearbyint, ::pow, ::sin, ::sqrt, ::tanh;

template <class T>
concept floating_point = T(0.25) > T(0) && T(0.25) < T(1);

template <class T, int kCount>
struct array;

namespace numbers {
[[maybe_unused]] constexpr double pi = 3.141592653589793;
[[maybe_unused]] constexpr double inv_sqrtpi = 0.5641895835477563;
[[maybe_unused]] constexpr double sqrt2 = 1.4142135623730951;
[[maybe_unused]] constexpr double ln2 = 0.6931471805599453;
[[maybe_unused]] constexpr double ln10 = 2.302585092994046;
}  // namespace numbers
}  // namespace std

#include "ops/pointwise/formulas.h"

namespace tenon::formula {

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The emulator has twins of these three.
#ifdef __CUDACC_RTC__
inline float float_of_half(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
inline uint16_t half_of_float(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
inline uint16_t bfloat16_of_float(float value) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

template <class T>
T widened(T value) {
  return value;
}
inline float widened(Half value) { return float_of_half(value.bits); }
inline float widened(BFloat16 value) { return __uint_as_float(uint32_t{value.bits} << 16); }

template <class A, class B>
constexpr bool kSame = false;
template <class T>
constexpr bool kSame<T, T> = true;

/// As `converted` in device.cuh.
template <class To, class From>
To converted(From value) {
  if constexpr (kSame<To, From>) {
    return value;
  } else if constexpr (kSame<To, Half>) {
    return {half_of_float(static_cast<float>(widened(value)))};
  } else if constexpr (kSame<To, BFloat16>) {
    return {bfloat16_of_float(static_cast<float>(widened(value)))};
  } else if constexpr (std::floating_point<To> || kSame<To, bool>) {
    return static_cast<To>(widened(value));
  } else {
    return static_cast<To>(static_cast<int64_t>(widened(value)));
  }
}

template <class To, class From>
To from_bytes(const From& bytes) {
  To value;
  memcpy(&value, &bytes, sizeof value);
  return value;
}

/// Neighbouring elements along the innermost dimension.
template <class T, int kCount>
struct Items {
  T at[kCount];
};

/// Their bytes, as whole words: a copy of 16-bit elements might be split.
template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) Words {
  uint32_t at[kBytes / 4];
};
template <>
struct Words<2> {
  uint16_t at;
};
template <>
struct Words<1> {
  uint8_t at;
};

/// A group of elements by its index in each dimension, innermost first, and an element of that group.
template <int kRank>
struct Position {
  int64_t group[kRank];
  int element;
};

/// The host fills this and Job word by word; see fuse_layout.h.
template <int kRank>
struct Operand {
  void* data;
  int64_t element_stride;
  int64_t group_strides[kRank];

  template <class T>
  T* address(const Position<kRank>& at) const {
    int64_t offset = at.element * element_stride;
    for (int d = 0; d < kRank; ++d) offset += at.group[d] * group_strides[d];
    return static_cast<T*>(data) + offset;
  }
};

template <int kRank, int kOperands, int kNumbers>
struct Job {
  int64_t threads;
  int64_t threads_along[kRank];
  int64_t run_length;
  int64_t stepped_groups;
  Operand<kRank> operands[kOperands];
  int64_t numbers[kNumbers + 1];
  volatile uint8_t* fault;
};

template <class T, int kCount, int kRank>
Items<T, kCount> load_packed(const Operand<kRank>& from, const Position<kRank>& at) {
  const auto words = *reinterpret_cast<const Words<sizeof(T) * kCount>*>(from.template address<T>(at));
  return from_bytes<Items<T, kCount>>(words);
}

template <class T, int kCount, int kRank>
Items<T, kCount> load_repeated(const Operand<kRank>& from, const Position<kRank>& at) {
  const T value = *from.template address<T>(at);
  Items<T, kCount> items;
  for (T& item : items.at) item = value;
  return items;
}

template <class T, int kCount, int kRank>
Items<T, kCount> load_strided(const Operand<kRank>& from, const Position<kRank>& at) {
  const T* const first = from.template address<T>(at);
  Items<T, kCount> items;
  for (int i = 0; i < kCount; ++i) items.at[i] = first[i * from.element_stride];
  return items;
}

template <class T, int kCount, int kRank>
void store(const Operand<kRank>& to, const Position<kRank>& at, const Items<T, kCount>& items) {
  using Bytes = Words<sizeof items>;
  *reinterpret_cast<Bytes*>(to.template address<T>(at)) = from_bytes<Bytes>(items);
}

/// Reports a divisor of 0 as `kind`, unless a fault already stands, and goes on with 1.
inline int64_t checked_divisor(int64_t divisor, volatile uint8_t* fault, uint8_t kind) {
  if (divisor != 0) return divisor;
  if (*fault == 0) *fault = kind;
  return 1;
}

/// One thread's share of a generated Pass. Without sums that is one group, and kStepped is -1.
template <class Pass, int kRank, int kWidth, int kStepped, class Job>
void run_thread(const Job& job) {
  int64_t rest = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (rest >= job.threads) return;
  Position<kRank> first = {};
  for (int d = 0; d + 1 < kRank; ++d) {
    const int64_t size = job.threads_along[d];
    // A GPU divides 32 bits several times faster than 64.
    const int64_t outer =
        job.threads >> 32 == 0 ? static_cast<uint32_t>(rest) / static_cast<uint32_t>(size) : rest / size;
    first.group[d] = rest - outer * size;
    rest = outer;
  }
  first.group[kRank - 1] = rest;

  Pass pass = {};
  for (Position<kRank> at = first;;) {
    const int64_t left = job.run_length - at.group[0] * kWidth;
    if (kRank > 1 || kWidth == 1 || left >= kWidth) {
      pass.template compute<kWidth>(job, at);
    } else {
#pragma unroll 1
      for (Position<kRank> one = at; one.element < left; ++one.element) pass.template compute<1>(job, one);
    }
    if constexpr (kStepped >= 0) {
      at.group[kStepped] += job.threads_along[kStepped];
      if (at.group[kStepped] < job.stepped_groups) continue;
    }
    break;
  }
  pass.store_sums(job, first);
}

}  // namespace tenon::formula
