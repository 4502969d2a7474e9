// LAPACK, from OpenBLAS. It is loaded on first use, since linking it would slow the start of every program.
#pragma once

#include <functional>
#include <string>
#include <type_traits>

#include "tenon/error.h"

namespace tenon::cpu::lapack {

void* function_named(const std::string& name);

/// Runs `work`, which may call routines. Meanwhile OpenBLAS runs on the calling threads alone, so that no
/// result depends on a number of threads.
void with_single_threaded_library(const std::function<void()>& work);

/// Inside that, this is parallel_for for work that calls routines.
void in_parallel(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& work);

/// A routine for T, which is float or double. It keeps its address, so make it a static variable.
template <class T>
class Routine {
 public:
  explicit Routine(const char* name)
      : address_(function_named((std::is_same_v<T, float> ? "s" : "d") + std::string(name) + "_")) {}

  /// Passes numbers and characters by address, as Fortran takes them, and returns the routine's `info`. The
  /// lengths of up to four character arguments follow; a routine that has fewer ignores the rest.
  template <class... Arguments>
  int operator()(Arguments... arguments) const {
    int info = 0;
    using Function = void(decltype(address_of(arguments))..., int*, size_t, size_t, size_t, size_t);
    reinterpret_cast<Function*>(address_)(address_of(arguments)..., &info, 1, 1, 1, 1);
    TENON_CHECK(info >= 0, "LAPACK refused its argument {}", -info);
    return info;
  }

 private:
  template <class Argument>
  static auto address_of(Argument& argument) {
    static_assert(!std::is_same_v<Argument, int64_t>, "LAPACK's integers have 32 bits");
    if constexpr (std::is_pointer_v<Argument>) {
      return argument;
    } else {
      return &argument;
    }
  }

  void* address_;
};

}  // namespace tenon::cpu::lapack
