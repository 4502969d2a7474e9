// Loaders, which split a data set into batches. See docs/data.md.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <vector>

#include "tenon/data/collate.h"
#include "tenon/detail/epochs.h"

namespace tenon::data {

/// A data set is any type that has `size()` and returns an item for each index from `operator[]` or `get`.
template <class T>
concept Dataset = requires(T& set) { static_cast<int64_t>(set.size()); } &&
                  (requires(T& set) { set[int64_t{0}]; } || requires(T& set) { set.get(int64_t{0}); });

}  // namespace tenon::data

namespace tenon::detail {

template <data::Dataset T>
auto item_at(T& set, int64_t index) {
  if constexpr (requires { set[index]; }) {
    return set[index];
  } else {
    return set.get(index);
  }
}

template <class Set>
using ItemsOf = std::vector<decltype(item_at(std::declval<Set&>(), 0))>;

}  // namespace tenon::detail

namespace tenon::data {

/// A loader whose batches may have any type. Each loop over the loader is a new epoch, and leaving a loop
/// early ends its epoch. After loading a state that was saved inside a loop, the next loop finishes the
/// interrupted epoch. Evaluating only `*begin()` does not consume a batch or an epoch.
template <class BatchType>
class LoaderOf {
 public:
  using Batch = BatchType;

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const& { return *operator->(); }
    /// Returns a copy, so that the result of `*loader.begin()` outlives the temporary iterator.
    Batch operator*() const&&
      requires std::copy_constructible<Batch>
    {
      return *operator->();
    }
    const Batch* operator->() const { return static_cast<const Batch*>(cursor_.batch()); }
    /// Advances to the next batch. If building that batch threw, on any thread, the
    /// exception is rethrown here.
    Iterator& operator++() {
      cursor_.advance();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return cursor_.is_at_end(); }

   private:
    friend class LoaderOf;
    explicit Iterator(tenon::detail::Epochs& epochs) : cursor_(epochs) {}

    mutable tenon::detail::Epochs::Cursor cursor_;
  };

  /// `collate` builds a batch from a std::vector of items. The loader owns `set` and `collate`, and if it has
  /// workers, it calls both from several threads at once.
  template <Dataset Set, std::invocable<tenon::detail::ItemsOf<Set>&&> Collate>
  LoaderOf(Set set, Collate collate, const LoaderOptions& options = {})
      : epochs_(epochs_of(std::make_shared<Set>(std::move(set)),
                          std::make_shared<Collate>(std::move(collate)), options)) {}

  /// Returns the number of batches in an epoch.
  int64_t size() const { return epochs_.batches(); }

  /// Returns the factor by which this rank should multiply its mean loss, when a group of ranks shares
  /// each batch. The weighted losses then average, over the ranks, to the mean loss of the whole current
  /// batch. The factor is 1 if the batch divides evenly. It is 0 on a rank that received no rows and
  /// repeats another rank's rows.
  double weight() const { return epochs_.weight(); }

  Iterator begin() { return Iterator(epochs_); }
  std::default_sentinel_t end() const { return {}; }

  /// Returns the seed, the epoch, and the number of batches already delivered in that epoch.
  StateDict state_dict() const { return epochs_.state_dict(); }
  /// Restores the position. Throws, and changes nothing, if the state comes from a loader with a different
  /// number of rows or different options.
  void load_state_dict(const StateDict& state) { epochs_.load_state_dict(state); }

  /// Returns a function that restores the loader's current progress. load_checkpoint calls that function
  /// after a failure, because a state dict does not record which loops are running.
  std::function<void()> make_undo() {
    return [this, progress = epochs_.progress()] { epochs_.progress() = progress; };
  }

 protected:
  explicit LoaderOf(tenon::detail::Epochs epochs) : epochs_(std::move(epochs)) {}

 private:
  template <class Set, class Collate>
  static tenon::detail::Epochs epochs_of(const std::shared_ptr<Set>& set,
                                         const std::shared_ptr<Collate>& collate,
                                         const LoaderOptions& options) {
    const auto make_batch = [set, collate](const tenon::detail::BatchRows& rows) {
      tenon::detail::ItemsOf<Set> items;
      rows.for_each([&](int64_t row) { items.push_back(tenon::detail::item_at(*set, row)); });
      return std::make_shared<const Batch>((*collate)(std::move(items)));
    };
    return {static_cast<int64_t>(set->size()), make_batch, /*draws_numbers*/ true, options};
  }

  tenon::detail::Epochs epochs_;
};

template <Dataset Set, std::invocable<tenon::detail::ItemsOf<Set>&&> Collate>
LoaderOf(Set, Collate, const LoaderOptions& = {})
    -> LoaderOf<std::invoke_result_t<Collate&, tenon::detail::ItemsOf<Set>&&>>;

/// The standard loader. Each batch is a list of tensors that have their own memory.
class Loader : public LoaderOf<std::vector<Tensor>> {
 public:
  using LoaderOf::LoaderOf;

  /// Batches the rows of `tensors`, which must have the same size in dimension 0. A batch holds one tensor
  /// [batch_size, ...] for each of them.
  explicit Loader(std::vector<Tensor> tensors, const LoaderOptions& options = {});

  /// Batches the items of a data set, which default_collate stacks.
  template <Dataset Set>
    requires(!std::convertible_to<Set, std::vector<Tensor>>)
  explicit Loader(Set set, const LoaderOptions& options = {})
      : LoaderOf(std::move(set), [](const auto& items) { return default_collate(items); }, options) {}
};

}  // namespace tenon::data
