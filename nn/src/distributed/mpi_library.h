// Open MPI, loaded only under a launcher: linking it would cost every program 2 ms and a dependency.
#pragma once

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <mutex>
#include <string>

namespace tenon::detail {

void* mpi_symbol(const char* name);

#define TENON_MPI_SYMBOL(Type, name)                                \
  [] {                                                              \
    static void* const symbol = ::tenon::detail::mpi_symbol(#name); \
    return reinterpret_cast<Type>(symbol);                          \
  }()
// Constants such as MPI_FLOAT are addresses in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL TENON_MPI_SYMBOL

/// Calls a function of MPI, and throws if it fails or if this thread may not call it.
#define TENON_MPI(function, ...)   \
  (static_cast<void>(enter_mpi()), \
   check_mpi(TENON_MPI_SYMBOL(decltype(&function), function)(__VA_ARGS__), #function))

/// Keeps other threads out of MPI while the result lives. Throws if this thread may not call MPI.
std::unique_lock<std::recursive_mutex> enter_mpi();
void check_mpi(int status, const char* function);

/// Asks MPI which threads may call it. Until then any may.
void learn_mpi_thread_level();

/// Makes every later call of MPI throw, with this reason.
void close_mpi(const std::string& reason);

}  // namespace tenon::detail
