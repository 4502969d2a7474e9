// Groups of processes, and the collective operations on them. See docs/distributed.md.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenon/tensor.h"

namespace tenon {
namespace detail {
struct GroupState;
}

namespace distributed {

/// Whether this build can use MPI.
bool is_available();

/// Sets whether CUDA tensors are sent through NCCL instead of through host memory and MPI. Off by default.
/// All ranks must use the same setting.
void set_nccl_enabled(bool enabled);
bool nccl_enabled();

/// Sets how long a call waits for the other ranks before it throws. The default is 1,800 seconds,
/// and infinity disables the timeout. After a timeout, every call that would communicate with
/// another rank throws too.
void set_timeout_seconds(double seconds);
double timeout_seconds();

enum class ReduceOp : uint8_t { Sum, Mean, Min, Max };

/// The result of Group::all_to_all.
struct Exchanged {
  /// The received rows, ordered by the rank that sent them.
  Tensor rows;
  /// The number of rows received from each rank.
  std::vector<int64_t> counts;
};

/// A handle to a set of ranks. Every rank must make the same calls on the group in the same order, from one
/// thread at a time. If two ranks make different calls, they get an error that shows both calls.
class Group {
 public:
  /// Creates a group that contains only this process.
  Group() = default;
  /// Returns the group of all processes that mpirun or srun started, or only this process if there is no
  /// launcher. The first call initialises MPI.
  static Group world();

  int rank() const;
  int size() const;
  /// Returns this process's rank among the processes of world() that run on the same machine.
  int local_rank() const;

  /// Returns the subgroup of the ranks that pass the same `colour`. The ranks keep their relative order.
  Group split(int colour) const;
  void barrier() const { check_same("barrier"); }
  /// Checks that all ranks pass the same text. Otherwise it throws on every rank, and shows the
  /// first line that differs.
  void check_same(const std::string& text) const;

  /// `all_reduce` replaces `values` with its reduction over the ranks, and `broadcast` replaces it with the
  /// values of rank `root`. Both work in place and are not differentiable.
  void all_reduce(const Tensor& values, ReduceOp op = ReduceOp::Sum) const;
  void broadcast(const Tensor& values, int root = 0) const;
  /// Returns every rank's tensor, stacked as [size(), ...]. It is not differentiable.
  Tensor all_gather(const Tensor& own) const;
  /// Sends the first `counts[0]` rows to rank 0, the next `counts[1]` rows to rank 1, and so on, and returns
  /// the rows received. The backward pass sends the gradients back, so it must reach this call either on
  /// every rank or on none.
  Exchanged all_to_all(const Tensor& rows, IntArrayRef counts) const;

  /// Returns this rank's rows of a batch that every rank holds. If the rows do not divide evenly, the first
  /// ranks get one extra row each.
  Tensor part_of(const Tensor& batch) const;

  /// For Tenon's own use. Null for a group of one.
  detail::GroupState* state() const { return state_.get(); }

 private:
  explicit Group(std::shared_ptr<detail::GroupState> state);

  std::shared_ptr<detail::GroupState> state_;
};

}  // namespace distributed
}  // namespace tenon
