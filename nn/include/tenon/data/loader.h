#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <vector>

#include "tenon/state_dict.h"

namespace tenon::data {

struct LoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Leave out a last batch that would be short.
  bool drop_last = false;
  /// With the epoch, fixes the order. By default it is drawn from the default generator.
  std::optional<uint64_t> seed = std::nullopt;
};

/// Deals the rows of some tensors into batches. Each loop over it is a new epoch, except that the first
/// after load_state_dict finishes the epoch that was interrupted.
class Loader {
 public:
  /// The same rows of each tensor, in memory of their own.
  using Batch = std::vector<Tensor>;

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return batch_; }
    const Batch* operator->() const { return &batch_; }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_.empty(); }

   private:
    friend class Loader;
    Iterator(Loader& loader, Tensor order, int64_t next);

    Loader* loader_;
    Tensor order_;
    int64_t next_;
    Batch batch_;
  };

  /// The tensors have the same size in their first dimension.
  explicit Loader(std::vector<Tensor> tensors, const LoaderOptions& options = {});

  /// The batches in an epoch.
  int64_t size() const;

  Iterator begin();
  std::default_sentinel_t end() const { return {}; }

  /// The seed, the epoch, and how many of its batches have been handed out.
  StateDict state_dict() const;
  /// Throws, and changes nothing, if the state is that of a loader with other rows or options.
  void load_state_dict(const StateDict& state);

 private:
  static constexpr int64_t kBetweenEpochs = -1;

  int64_t rows() const { return tensors_[0].size(0); }

  std::vector<Tensor> tensors_;
  LoaderOptions options_;
  uint64_t seed_ = 0;
  int64_t epochs_begun_ = 0;
  int64_t position_ = kBetweenEpochs;
  bool resuming_ = false;
};

}  // namespace tenon::data
