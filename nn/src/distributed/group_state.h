#pragma once

#include <map>

#include "core/src/device/collectives.h"
#include "tenon/distributed/group.h"

namespace tenon::detail {

/// Collectives on CPU tensors, and what else a group needs from MPI.
class Communicator : public Collectives {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::unique_ptr<Communicator> split(int colour) = 0;
  virtual std::unique_ptr<Communicator> split_by_machine() = 0;

  /// Whether all ranks give the same number.
  virtual bool all_give(uint64_t number) = 0;

  /// The name that begin_call gave, with the group and its ranks.
  virtual std::string describe_call() const = 0;
  /// From now on it waits until the other ranks come, or until one of them gives up.
  virtual void drop_deadline() = 0;
};

/// MPI counts in ints, so more bytes than this travel in pieces. Tests lower it.
inline constinit int64_t mpi_piece_bytes = int64_t{1} << 30;

/// Null without a launcher, or in a build without MPI. If the process exits with 0, `may_finish` says whether
/// to take leave of the other ranks; a rank that leaves without that ends the job.
std::unique_ptr<Communicator> start_mpi(bool (*may_finish)());

struct GroupState {
  /// The tensor itself if it can travel as it is, and otherwise a copy that can.
  Tensor staged(const Tensor& tensor, Dtype dtype) const;
  /// For a tensor, staged or not. The first use of NCCL connects the ranks, so all must get there together.
  Collectives& carrier_of(const Tensor& tensor);

  std::unique_ptr<Communicator> host;
  std::map<int, std::unique_ptr<Collectives>> nccl = {};  // by GPU
};

/// An all_gather in place: each rank has filled its own row of `rows`, and gets the others.
void share_rows(const Tensor& rows, const distributed::Group& group, const char* call);

}  // namespace tenon::detail
