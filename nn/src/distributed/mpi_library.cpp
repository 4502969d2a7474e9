#include "mpi_library.h"

#include "core/src/device/shared_library.h"

namespace tenon::detail {
namespace {

struct Access {
  std::recursive_mutex mutex;
  bool main_thread_only = false;
  std::string why_closed;
};

// Never destroyed, since it is needed at exit.
Access& mpi_access() {
  static auto* const access = new Access;
  return *access;
}

bool is_main_thread() {
  int answer = 0;
  TENON_MPI_SYMBOL(decltype(&MPI_Is_thread_main), MPI_Is_thread_main)(&answer);
  return answer != 0;
}

}  // namespace

void* mpi_symbol(const char* name) {
  // Its plug-ins look for its symbols in the global scope. Versions 3 to 5 share this name.
  static const SharedLibrary library("Open MPI", {"libmpi.so.40", TENON_MPI_LIBRARY}, "install openmpi-bin",
                                     RTLD_GLOBAL);
  return library.symbol(name);
}

std::unique_lock<std::recursive_mutex> enter_mpi() {
  Access& access = mpi_access();
  std::unique_lock lock(access.mutex);
  TENON_CHECK(access.why_closed.empty(), "this rank can no longer reach the others: {}", access.why_closed);
  TENON_CHECK(!access.main_thread_only || is_main_thread(),
              "MPI allows calls only from the thread that started it; call from that thread, or start MPI "
              "with MPI_Init_thread and MPI_THREAD_SERIALIZED");
  return lock;
}

void check_mpi(int status, const char* function) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  TENON_MPI_SYMBOL(decltype(&MPI_Error_string), MPI_Error_string)(status, text, &length);
  TENON_FAIL("{} failed: {}", function, text);
}

void learn_mpi_thread_level() {
  const auto lock = enter_mpi();
  int level = 0;
  TENON_MPI(MPI_Query_thread, &level);
  mpi_access().main_thread_only = level < MPI_THREAD_SERIALIZED;
}

void close_mpi(const std::string& reason) {
  const std::lock_guard lock(mpi_access().mutex);
  if (mpi_access().why_closed.empty()) mpi_access().why_closed = reason;
}

}  // namespace tenon::detail
