// How ranks share a batch.
#pragma once

#include <memory>

#include "tenon/distributed/group.h"

namespace tenon::detail {

/// One rank's rows of a batch.
struct BatchShare {
  int64_t first;
  int64_t count;
  /// 0 if the rank was left without rows, and these only stand in so that it can take part in the step.
  double weight;
};

/// Where full batches give every rank two rows or more, a short one leaves none a single row, which batch
/// norm would refuse. It goes to fewer ranks instead.
BatchShare share_of_batch(int64_t rows, int64_t batch_size, const distributed::Group& group);

/// Has rows_stand_in follow a batch for as long as its weight lives.
void note_shared_batch(const std::shared_ptr<const double>& weight);

/// Whether this thread's innermost loop over a shared loader is at rows that only stand in. Whatever adds up
/// statistics over the ranks leaves them out.
bool rows_stand_in();

}  // namespace tenon::detail
