// What MPI and NCCL each do for a group of ranks. Tensors are contiguous, and the caller has made sure that
// the ranks agree.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tenon/tensor.h"

namespace tenon::detail {

enum class Combine : uint8_t { Sum, Min, Max };

inline constinit std::atomic<double> collective_timeout_seconds = 1800;

/// Times a wait for other ranks. It must be read often: a long gap means that the process was suspended, as a
/// scheduler may suspend a whole job, and counts as one second.
class WaitClock {
 public:
  double seconds() {
    const Clock::time_point before = std::exchange(last_read_, Clock::now());
    return waited_seconds_ += std::min(std::chrono::duration<double>(last_read_ - before).count(), 1.0);
  }
  bool is_past_deadline() { return seconds() > collective_timeout_seconds; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_read_ = Clock::now();
  double waited_seconds_ = 0;
};

/// A reduction that has begun. It keeps its tensor alive.
class Pending {
 public:
  virtual ~Pending() = default;
  /// Lets it make progress.
  virtual void poll() = 0;
  /// Afterwards the tensor holds the result, for the host or for work queued on its device.
  virtual void wait() = 0;
};

/// The rows of `tensor` that go to each rank, or come from it, in the order of the ranks.
struct Shares {
  const Tensor& tensor;
  IntArrayRef rows;
};

class Collectives {
 public:
  virtual ~Collectives() = default;

  /// Names the call that the next collectives belong to, for the error if they do not end.
  virtual void begin_call(const std::string& name) = 0;
  /// Whether a sum may begin while the program still makes other collectives, whose order relative to it may
  /// differ from rank to rank.
  virtual bool sums_may_overlap() const { return true; }

  /// In place, on int64, float32 or float64.
  virtual void all_reduce(const Tensor& values, Combine combine) = 0;
  /// Likewise, on a vector whose length the ranks divide. Await sums in the order in which they began.
  virtual std::unique_ptr<Pending> start_sum(const Tensor& values) = 0;
  virtual void broadcast(const Tensor& values, int root) = 0;
  /// `own` may be this rank's row of `gathered`.
  virtual void all_gather(const Tensor& gathered, const Tensor& own) = 0;
  virtual void all_to_all(const Shares& received, const Shares& sent, int64_t row_bytes) = 0;
};

/// A service of each Backend that has collectives of its own, as CUDA has NCCL. `broadcast` gives every rank
/// rank 0's CPU tensor.
using ConnectCollectives = std::unique_ptr<Collectives> (*)(
    Device device, int rank, int size, const std::function<void(const Tensor&)>& broadcast);

}  // namespace tenon::detail
