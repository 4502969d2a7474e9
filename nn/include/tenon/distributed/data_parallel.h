#pragma once

#include <memory>

#include "tenon/distributed/group.h"
#include "tenon/nn/module.h"
#include "tenon/optim/optimizer.h"

namespace tenon::distributed {

struct DataParallelOptions {
  Group group = Group::world();
  /// Gradients are reduced in buckets of about this size. The first bucket holds at most 1 MiB, so that
  /// communication starts early.
  int64_t bucket_bytes = 25 << 20;
  /// If true, each rank keeps and updates only its shard of the optimizer's state for the model's parameters,
  /// so all ranks must step together. Muon, LBFGS and user-defined optimizers never shard their state.
  bool shard_optimizer_state = false;
};

/// Data-parallel training: keeps the copies of a model on all ranks synchronised.
class DataParallel {
 public:
  /// Copies rank 0's parameters and buffers to every rank, except that the ranks keep their own buffers if
  /// load_checkpoint has just restored them. Throws on all ranks if their models differ. A rank whose default
  /// generator has the same seed as a lower rank's is given a new seed. `model` must outlive this object.
  explicit DataParallel(nn::Module& model, const DataParallelOptions& options = {});
  DataParallel(DataParallel&& other) noexcept;
  DataParallel& operator=(DataParallel&& other) noexcept;
  ~DataParallel();

  /// Runs `loss.backward()`, and during that pass replaces each parameter's grad() with its mean over the
  /// ranks. To accumulate gradients without communication, use a plain `loss.backward()` for the earlier
  /// batches. A rank that has no gradient for a parameter contributes 0, and a parameter with no gradient
  /// on any rank still has none afterwards. If all ranks have been given the same seed again, this call
  /// gives them distinct seeds.
  void backward(const Tensor& loss, bool retain_graph = false);

  /// Copies rank 0's buffers to every rank again. Buffers such as a batch norm's running statistics drift
  /// apart, because each rank updates them from its own batches.
  void broadcast_buffers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Returns the state as a single process would hold it, by gathering distributed experts and sharded
/// optimizer state. Every rank must call this function, but only rank 0 receives the gathered values.
StateDict full_state_dict(const nn::Module& model);
StateDict full_state_dict(const optim::Optimizer& optimizer);

}  // namespace tenon::distributed
