// What NVRTC gives a generated kernel, for the host's compiler. With no system header it builds in a moment.

#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define memcpy __builtin_memcpy
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)

static struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;

#define UNARY(name)                                             \
  static float name(float x) { return __builtin_##name##f(x); } \
  static double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                        \
  static float name(float a, float b) { return __builtin_##name##f(a, b); } \
  static double name(double a, double b) { return __builtin_##name(a, b); }

// In a namespace, or the builtins' own calls would come back here.
namespace elementary {
// clang-format off
UNARY(cos) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(expm1) UNARY(floor) UNARY(log) UNARY(log10) UNARY(log1p)
UNARY(log2) UNARY(nearbyint) UNARY(sin) UNARY(sqrt) UNARY(tanh) BINARY(atan2) BINARY(fmod) BINARY(pow)
static bool isnan(double x) { return x != x; }
// clang-format on
}  // namespace elementary
using namespace elementary;

static float float_of_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short half_of_float(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}
static unsigned short bfloat16_of_float(float value) {
  const unsigned bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <class Argument>
Argument argument_of(void (*kernel)(Argument));

/// Follows the text, and lets library_api.cpp run a kernel of one argument.
#define EXPORT_KERNEL(kernel)                                                                        \
  extern "C" const unsigned long argument_bytes = sizeof argument_of(kernel);                        \
  extern "C" void run_one(const void* argument, unsigned block, unsigned threads, unsigned thread) { \
    blockIdx.x = block;                                                                              \
    blockDim.x = threads;                                                                            \
    threadIdx.x = thread;                                                                            \
    kernel(*static_cast<const decltype(argument_of(kernel))*>(argument));                            \
  }
