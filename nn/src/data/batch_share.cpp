#include "batch_share.h"

#include <algorithm>
#include <ranges>

#include "tenon/detail/epochs.h"

namespace tenon::detail {
namespace {

thread_local LiveWeights shared_batches;

}  // namespace

BatchShare share_of_batch(int64_t rows, int64_t batch_size, const distributed::Group& group) {
  const int64_t ranks = group.size();
  const int64_t rank = group.rank();
  const int64_t fewest = batch_size >= 2 * ranks && rows >= 2 ? 2 : 1;
  const int64_t takers = std::min(ranks, rows / fewest);
  if (rank >= takers) return {.first = 0, .count = fewest, .weight = 0};
  const int64_t count = rows / takers + (rank < rows % takers ? 1 : 0);
  return {.first = rank * (rows / takers) + std::min(rank, rows % takers),
          .count = count,
          .weight = static_cast<double>(count * ranks) / static_cast<double>(rows)};
}

void LiveWeights::add(const std::shared_ptr<const double>& weight) {
  std::erase_if(weights_, [](const auto& old) { return old.expired(); });
  weights_.push_back(weight);
}

std::optional<double> LiveWeights::innermost() const {
  for (const auto& weight : std::views::reverse(weights_)) {
    if (const std::shared_ptr<const double> live = weight.lock()) return *live;
  }
  return std::nullopt;
}

void note_shared_batch(const std::shared_ptr<const double>& weight) { shared_batches.add(weight); }
bool rows_stand_in() { return shared_batches.innermost() == 0; }

}  // namespace tenon::detail
