// Linked in place of mpi.cpp.

#include "group_state.h"

bool tenon::distributed::is_available() { return false; }

std::unique_ptr<tenon::detail::Communicator> tenon::detail::start_mpi(bool (* /*may_finish*/)()) {
  return nullptr;
}
