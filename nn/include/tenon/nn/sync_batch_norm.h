#pragma once

#include "tenon/distributed/group.h"
#include "tenon/nn/norms.h"

namespace tenon::nn {

/// The options of BatchNormOptions, and a `process_group`, which defaults to Group::world().
struct SyncBatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  std::optional<distributed::Group> process_group = std::nullopt;
  bool bias = true;
};

/// Batch normalisation of an input [N,C,...], with statistics computed over the rows of all ranks. In
/// training, every rank must call the module, even with zero rows, and every rank's backward pass must reach
/// it. In evaluation the ranks do not communicate.
struct SyncBatchNorm : BatchNormBase {
  std::optional<distributed::Group> process_group;

  explicit SyncBatchNorm(int64_t num_features, const SyncBatchNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
