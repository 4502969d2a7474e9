// Dealing data into batches. See docs/data.md.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <vector>

#include "tenon/data/collate.h"
#include "tenon/detail/epochs.h"

namespace tenon::data {

/// Anything with `size()`, and an item for each index from `[]` or `get`.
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

/// Hands out batches of any type. Each loop over it is a new epoch, and a loop that is left early ends its
/// epoch. If a state that was saved inside a loop is loaded, the next loop finishes that epoch. `*begin()`
/// alone consumes nothing.
template <class BatchType>
class LoaderOf {
 public:
  using Batch = BatchType;

  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const& { return *operator->(); }
    /// A copy, so that the result of `*loader.begin()` outlives its iterator.
    Batch operator*() const&&
      requires std::copy_constructible<Batch>
    {
      return *operator->();
    }
    const Batch* operator->() const { return static_cast<const Batch*>(cursor_.batch()); }
    /// Throws what making the next batch threw, on whichever thread that was.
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

  /// `collate` makes a batch of a std::vector of items. The loader keeps both it and the data set, and with
  /// workers calls them from several threads at once.
  template <Dataset Set, std::invocable<tenon::detail::ItemsOf<Set>&&> Collate>
  LoaderOf(Set set, Collate collate, const LoaderOptions& options = {})
      : epochs_(epochs_of(std::make_shared<Set>(std::move(set)),
                          std::make_shared<Collate>(std::move(collate)), options)) {}

  /// The batches in an epoch.
  int64_t size() const { return epochs_.batches(); }

  /// With a group: times this, the ranks' mean losses over the current batch average to the whole batch's. It
  /// is 1 if the batch divides evenly, and 0 on a rank that was left without rows and repeats another's.
  double weight() const { return epochs_.weight(); }

  Iterator begin() { return Iterator(epochs_); }
  std::default_sentinel_t end() const { return {}; }

  /// The seed, the epoch, and how many of its batches have been handed out.
  StateDict state_dict() const { return epochs_.state_dict(); }
  /// Throws, and changes nothing, if the state is that of a loader with other rows or options.
  void load_state_dict(const StateDict& state) { epochs_.load_state_dict(state); }

  /// Returns a function that puts the loader back as it is now. A failed load_checkpoint needs it, since a
  /// state does not say which loops are under way.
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

/// The usual loader, whose batches are lists of tensors with memory of their own.
class Loader : public LoaderOf<std::vector<Tensor>> {
 public:
  using LoaderOf::LoaderOf;

  /// Of the rows of some tensors, which have the same size in their first dimension.
  explicit Loader(std::vector<Tensor> tensors, const LoaderOptions& options = {});

  /// Of a data set's items, stacked by default_collate.
  template <Dataset Set>
    requires(!std::convertible_to<Set, std::vector<Tensor>>)
  explicit Loader(Set set, const LoaderOptions& options = {})
      : LoaderOf(std::move(set), [](const auto& items) { return default_collate(items); }, options) {}
};

}  // namespace tenon::data
