// The part of a loader that does not depend on the types of its data.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tenon/data/loader_options.h"
#include "tenon/state_dict.h"

namespace tenon::detail {

class Prefetcher;

/// The rows of one batch.
struct BatchRows {
  /// Calls `visit` for each, under a default generator that the epoch and the row's place in it fix.
  void for_each(const std::function<void(int64_t row)>& visit) const;

  Tensor rows;
  int64_t first_place;
  uint64_t key;
};

using BatchMaker = std::function<std::shared_ptr<const void>(const BatchRows&)>;

/// The weights of the batches that loops are at. Each loop owns its own, and loops may nest.
class LiveWeights {
 public:
  void add(const std::shared_ptr<const double>& weight);
  /// That of the latest batch which a loop still holds.
  std::optional<double> innermost() const;

 private:
  std::vector<std::weak_ptr<const double>> weights_;
};

class Epochs {
 public:
  /// Goes through one epoch.
  class Cursor {
   public:
    explicit Cursor(Epochs& epochs);
    void advance();
    /// Null at the end.
    const void* batch() const { return batch_.get(); }

   private:
    Epochs* epochs_;
    int64_t next_;
    std::shared_ptr<Prefetcher> source_;
    std::shared_ptr<const void> batch_;
    std::shared_ptr<const double> weight_;
  };

  Epochs(int64_t rows, BatchMaker make_batch, bool draws_numbers, const data::LoaderOptions& options);

  int64_t batches() const;
  double weight() const;
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  static constexpr int64_t kBetweenEpochs = -1;

  int64_t samples() const { return options_.num_samples.value_or(rows_); }
  double weight_of(int64_t batch) const;
  StateDict settings() const;
  std::shared_ptr<Prefetcher> begin_epoch();

  int64_t rows_;
  BatchMaker make_batch_;
  data::LoaderOptions options_;
  uint64_t seed_ = 0;
  int64_t epochs_begun_ = 0;
  int64_t position_ = kBetweenEpochs;
  bool resuming_ = false;
  LiveWeights live_weights_;
};

}  // namespace tenon::detail
