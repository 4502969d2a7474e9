// Waiting for MPI, but not for ever.
//
// Note [Giving up]: a rank whose deadline passes tells all others which call it was in. Each rank that is
// waiting, in whichever group, then gives up too and tells the same. So all of them can name the ranks that
// were in another call, and those that did not answer. MPI cannot cancel a collective, so a rank that has
// given up never calls MPI again, and keeps the memory of the call for good.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "mpi_library.h"
#include "tenon/tensor.h"

namespace tenon::detail {

/// What a rank waits for.
struct AwaitedCall {
  /// The call and its group, in the same words on all the ranks that are in it.
  std::string describe() const;

  std::string name;
  std::string group_name;
  /// Those of the group, by their numbers in the world.
  std::vector<int> ranks;
  bool has_deadline = true;
};

/// Makes the communicator in which ranks report that they give up. All the world's ranks call it once.
void start_reports();

/// Returns once the requests are complete, or else throws. `buffers` are the tensors that they use.
void await_requests(std::span<MPI_Request> requests, const AwaitedCall& call,
                    std::initializer_list<const Tensor*> buffers);

}  // namespace tenon::detail
