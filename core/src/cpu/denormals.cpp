#include "denormals.h"

#include "tenon/parallel.h"

namespace tenon {
namespace {

// The floating-point control register, and its bits that turn denormal operands and results into zero.
#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
uint64_t read_control() { return __builtin_ia32_stmxcsr(); }
void write_control(uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = uint64_t{1} << 24;
uint64_t read_control() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void write_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t read_control() { return 0; }
void write_control(uint64_t /*bits*/) {}
#endif

}  // namespace

constinit std::atomic<bool> detail::flush_denormals = false;

void detail::DenormalScope::enter() {
  control_before_ = read_control();
  write_control(control_before_ | kFlushBits);
}

void detail::DenormalScope::leave() const { write_control(control_before_); }

bool set_flush_denormal(bool on) {
  detail::flush_denormals = on;
  return kFlushBits != 0;
}

}  // namespace tenon
