// Processes that compute together. See docs/distributed.md.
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

/// Whether CUDA tensors travel through NCCL, and not through MPI by way of the host. Off by default. All
/// ranks must choose alike.
void set_nccl_enabled(bool enabled);
bool nccl_enabled();

/// How long a call waits for the other ranks before it throws: 1,800 seconds by default, and never with
/// infinity. After that error, every call that would talk to another rank throws too.
void set_timeout_seconds(double seconds);
double timeout_seconds();

enum class ReduceOp : uint8_t { Sum, Mean, Min, Max };

struct Exchanged {
  /// From rank 0 first.
  Tensor rows;
  /// How many came from each rank.
  std::vector<int64_t> counts;
};

/// A handle to some ranks. Every rank must make the same calls on it in the same order, from one thread at a
/// time. Ranks that do not get an error that shows both calls.
class Group {
 public:
  /// This process alone.
  Group() = default;
  /// All that mpirun or srun started, or without a launcher this process alone. The first call starts MPI.
  static Group world();

  int rank() const;
  int size() const;
  /// Among those of world() on this machine.
  int local_rank() const;

  /// The ranks that give the same `colour`, in their order.
  Group split(int colour) const;
  void barrier() const { check_same("barrier"); }
  /// Throws on every rank, with the first line that differs, unless all give the same text.
  void check_same(const std::string& text) const;

  /// These two work in place, and record no gradient.
  void all_reduce(const Tensor& values, ReduceOp op = ReduceOp::Sum) const;
  void broadcast(const Tensor& values, int root = 0) const;
  /// Every rank's tensor, stacked. It records no gradient.
  Tensor all_gather(const Tensor& own) const;
  /// Sends the first `counts[0]` rows to rank 0, the next `counts[1]` to rank 1, and so on. The gradient goes
  /// back the same way, so every rank's backward pass must reach this call, or none.
  Exchanged all_to_all(const Tensor& rows, IntArrayRef counts) const;

  /// This rank's rows of a batch that all have. The first ranks get one more if it does not divide.
  Tensor part_of(const Tensor& batch) const;

  /// For Tenon's own use. Null for a group of one.
  detail::GroupState* state() const { return state_.get(); }

 private:
  explicit Group(std::shared_ptr<detail::GroupState> state);

  std::shared_ptr<detail::GroupState> state_;
};

}  // namespace distributed
}  // namespace tenon
