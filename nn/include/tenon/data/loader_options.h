#pragma once

#include <optional>

#include "tenon/distributed/group.h"
#include "tenon/tensor.h"

namespace tenon::data {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Drops the last batch if it has fewer than `batch_size` rows.
  bool drop_last = false;
  /// The seed and the epoch number determine the order of the rows and each item's random numbers. By default
  /// the seed is drawn from the default generator.
  std::optional<uint64_t> seed = std::nullopt;
  /// One sampling weight for each row. If given, an epoch draws rows with probability
  /// proportional to their weights.
  OptionalTensor weights = {};
  /// With `weights`, the number of rows that an epoch draws. It defaults to the size of the data set.
  std::optional<int64_t> num_samples = std::nullopt;
  /// With `weights`, whether an epoch may draw the same row more than once.
  bool replacement = true;
  /// The number of threads that build batches ahead of the loop. The batches do not depend on this number.
  int64_t num_workers = 0;
  /// The number of batches that are built ahead for each worker.
  int64_t prefetch_factor = 2;
  /// The ranks of this group split each batch of `batch_size` rows among themselves. They
  /// all use rank 0's seed.
  distributed::Group group = {};
};

}  // namespace tenon::data
