#pragma once

#include "tenon/distributed/group.h"
#include "tenon/nn/norms.h"

namespace tenon::nn {

/// As BatchNormOptions. By default the `process_group` is the world.
struct SyncBatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
  std::optional<distributed::Group> process_group = std::nullopt;
  bool bias = true;
};

/// Batch norm over [N,C,...], by the statistics of all ranks' rows together. In training, every rank must
/// call it, even with no rows, and every rank's backward pass must reach it. In evaluation the ranks do not
/// talk.
struct SyncBatchNorm : BatchNormBase {
  std::optional<distributed::Group> process_group;

  explicit SyncBatchNorm(int64_t num_features, const SyncBatchNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;
};

}  // namespace tenon::nn
