#pragma once

#include <map>

#include "collectives.h"
#include "tenon/distributed/group.h"

namespace tenon::detail {

/// Collectives on CPU tensors, and what else a group needs from MPI.
class Communicator : public Collectives {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::unique_ptr<Communicator> split(int colour) = 0;
  virtual std::unique_ptr<Communicator> split_by_machine() = 0;
};

/// Null without a launcher, or in a build without MPI. If the process exits with 0, `may_finish` says whether
/// to take leave of the other ranks; a rank that leaves without that ends the job.
std::unique_ptr<Communicator> start_mpi(bool (*may_finish)());

struct GroupState {
  /// The tensor itself if it can travel as it is, and otherwise a copy that can.
  Tensor staged(const Tensor& tensor, Dtype dtype) const;
  /// For a staged tensor.
  Collectives& carrier_of(const Tensor& tensor);

  std::unique_ptr<Communicator> host;
  std::map<int, std::unique_ptr<Collectives>> nccl = {};  // by GPU
};

/// The dtype in which values of this one are added up.
Dtype reduced_dtype(Dtype dtype);

}  // namespace tenon::detail
