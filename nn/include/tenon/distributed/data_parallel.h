#pragma once

#include <memory>

#include "tenon/distributed/group.h"
#include "tenon/nn/module.h"
#include "tenon/optim/optimizer.h"

namespace tenon::distributed {

struct DataParallelOptions {
  Group group = Group::world();
  /// Gradients travel in buckets of about this size. The first is at most 1 MiB, so that it leaves early.
  int64_t bucket_bytes = 25 << 20;
  /// Each rank then keeps and updates only its share of the optimizer's state for the model's parameters, so
  /// all ranks must step together. Muon, LBFGS and optimizers of your own keep their state whole.
  bool shard_optimizer_state = false;
};

/// Keeps one copy of a model on each rank in step with the others.
class DataParallel {
 public:
  /// Gives every rank the parameters and buffers of rank 0, or throws on all if their models differ. A rank
  /// whose default generator has the seed of an earlier rank's gets a seed of its own. The model must outlive
  /// it.
  explicit DataParallel(nn::Module& model, const DataParallelOptions& options = {});
  DataParallel(DataParallel&& other) noexcept;
  DataParallel& operator=(DataParallel&& other) noexcept;
  ~DataParallel();

  /// Runs `loss.backward()`, and meanwhile replaces each parameter's grad() by its mean over the ranks. So a
  /// plain `backward()` before it accumulates without sending anything. A rank that has no gradient for a
  /// parameter counts as 0, and a parameter with none on any rank keeps none. If all ranks have been seeded
  /// alike again, it gives them seeds of their own.
  void backward(const Tensor& loss, bool retain_graph = false);

  /// Gives every rank rank 0's buffers again. Those of a batch norm follow each rank's own batches.
  void broadcast_buffers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The state as one process would have it: spread experts and sharded optimizer state are put together. Every
/// rank must call it, and only rank 0 gets their values.
StateDict full_state_dict(const nn::Module& model);
StateDict full_state_dict(const optim::Optimizer& optimizer);

}  // namespace tenon::distributed
