#pragma once

#include <optional>

#include "tenon/distributed/group.h"
#include "tenon/tensor.h"

namespace tenon::data {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Leave out a last batch that would be short.
  bool drop_last = false;
  /// With the epoch, fixes the order and the items' random numbers. By default it is drawn from the default
  /// generator.
  std::optional<uint64_t> seed = std::nullopt;
  /// One for each row. If given, an epoch draws its rows in proportion to them.
  OptionalTensor weights = {};
  /// How many rows such an epoch draws; by default as many as there are.
  std::optional<int64_t> num_samples = std::nullopt;
  /// Whether it may draw a row again.
  bool replacement = true;
  /// Threads that make batches ahead of the loop. No batch depends on their number.
  int64_t num_workers = 0;
  /// How many batches ahead, for each of them.
  int64_t prefetch_factor = 2;
  /// These ranks share each batch of `batch_size`, in the order that rank 0's seed gives.
  distributed::Group group = {};
};

}  // namespace tenon::data
