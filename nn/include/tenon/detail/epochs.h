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
  /// A place in an epoch.
  struct Position {
    int64_t epoch;
    int64_t batches_done;

    bool operator==(const Position&) const = default;
  };

 public:
  /// Goes through one epoch. Until it is compared with the end or advanced, it is only a look at the first
  /// batch, and leaves the loader as it was.
  class Cursor {
   public:
    explicit Cursor(Epochs& epochs);
    const void* batch();
    bool is_at_end();
    void advance();

   private:
    void open();
    void reopen_if_overtaken();
    void become_loop();
    void fetch();

    Epochs* epochs_;
    int64_t changes_seen_ = 0;
    int64_t loads_seen_ = 0;
    int64_t index_ = 0;  // of the batch at hand
    bool is_loop_ = false;
    bool was_read_ = false;
    std::shared_ptr<Position> position_;
    std::shared_ptr<Prefetcher> source_;
    std::shared_ptr<const void> batch_;
    std::shared_ptr<const double> weight_;
  };

  /// All that a loop or a load changes.
  struct Progress {
    uint64_t seed = 0;
    int64_t epochs_begun = 0;
    /// The epoch that a load has left for the next loop to finish.
    std::optional<Position> interrupted;
    /// Of the loops that are under way, the one that moved last at the back. Each loop owns its own.
    std::vector<std::weak_ptr<Position>> loops;
    /// Counts the loads, and the loops that have begun.
    int64_t changes = 0;
    int64_t loads = 0;
  };

  Epochs(int64_t rows, BatchMaker make_batch, bool draws_numbers, const data::LoaderOptions& options);

  int64_t batches() const;
  double weight() const;
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  Progress& progress() { return progress_; }

 private:
  static constexpr int64_t kBetweenEpochs = -1;

  int64_t samples() const { return options_.num_samples.value_or(rows_); }
  double weight_of(int64_t batch) const;
  StateDict settings() const;
  /// That of the loop that moved last, or else the interrupted one. Null between epochs.
  std::optional<Position> unfinished_epoch() const;
  std::shared_ptr<Prefetcher> batches_from(Position start) const;

  int64_t rows_;
  BatchMaker make_batch_;
  data::LoaderOptions options_;
  Progress progress_;
  LiveWeights live_weights_;
};

}  // namespace tenon::detail
