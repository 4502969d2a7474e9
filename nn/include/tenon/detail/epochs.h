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
  /// Calls `visit` for each row. Each call has its own default generator, which is seeded from the epoch and
  /// the row's position in the epoch.
  void for_each(const std::function<void(int64_t row)>& visit) const;

  Tensor rows;
  int64_t first_place;
  uint64_t key;
};

using BatchMaker = std::function<std::shared_ptr<const void>(const BatchRows&)>;

/// Tracks the weight (see LoaderOf::weight) of each running loop's current batch. Each loop owns its weight,
/// and loops may be nested.
class LiveWeights {
 public:
  void add(const std::shared_ptr<const double>& weight);
  /// Returns the weight of the most recent batch that a loop still holds.
  std::optional<double> innermost() const;

 private:
  std::vector<std::weak_ptr<const double>> weights_;
};

class Epochs {
  /// A position within an epoch.
  struct Position {
    int64_t epoch;
    int64_t batches_done;

    bool operator==(const Position&) const = default;
  };

 public:
  /// Iterates over one epoch. Until the cursor is compared with the end or advanced, it only peeks at the
  /// first batch and does not change the loader.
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
    int64_t index_ = 0;  // of the current batch
    bool is_loop_ = false;
    bool was_read_ = false;
    std::shared_ptr<Position> position_;
    std::shared_ptr<Prefetcher> source_;
    std::shared_ptr<const void> batch_;
    std::shared_ptr<const double> weight_;
  };

  /// All the state that a loop or load_state_dict changes.
  struct Progress {
    uint64_t seed = 0;
    int64_t epochs_begun = 0;
    /// The position restored by load_state_dict, from which the next loop finishes that epoch.
    std::optional<Position> interrupted;
    /// The positions of the running loops, with the most recently advanced loop last. Each
    /// loop owns its position.
    std::vector<std::weak_ptr<Position>> loops;
    /// The number of loads plus the number of loops that have begun.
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
  /// Returns the position of the most recently advanced loop, or else the interrupted position. Returns
  /// std::nullopt between epochs.
  std::optional<Position> unfinished_epoch() const;
  std::shared_ptr<Prefetcher> batches_from(Position start) const;

  int64_t rows_;
  BatchMaker make_batch_;
  data::LoaderOptions options_;
  Progress progress_;
  LiveWeights live_weights_;
};

}  // namespace tenon::detail
