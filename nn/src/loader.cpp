#include "tenon/data/loader.h"

#include <algorithm>

#include "philox.h"
#include "saved_state.h"
#include "tenon/ops.h"

namespace tenon::data {

Loader::Loader(std::vector<Tensor> tensors, const LoaderOptions& options)
    : tensors_(std::move(tensors)), options_(options) {
  TENON_CHECK(!tensors_.empty(), "Loader: needs at least one tensor");
  TENON_CHECK(options.batch_size > 0, "Loader: the batch size must be positive, got {}", options.batch_size);
  for (const Tensor& tensor : tensors_) {
    TENON_CHECK(tensor.defined() && tensor.dim() > 0,
                "Loader: each tensor must be defined and have a dimension of rows");
    TENON_CHECK(tensor.size(0) == rows(),
                "Loader: the tensors must have the same number of rows, got shapes {} and {}",
                tensors_[0].sizes(), tensor.sizes());
  }
  if (options.shuffle) {
    seed_ = options.seed ? *options.seed : detail::random_bits(default_generator().reserve(1), 0);
  }
}

int64_t Loader::size() const {
  const bool short_batch = !options_.drop_last && rows() % options_.batch_size != 0;
  return rows() / options_.batch_size + (short_batch ? 1 : 0);
}

Loader::Iterator Loader::begin() {
  if (!std::exchange(resuming_, false)) {
    ++epochs_begun_;
    position_ = 0;
  }
  // Each epoch has a generator of its own, so its order depends on nothing else that is drawn.
  const Generator generator(detail::random_bits({.key = seed_}, epochs_begun_));
  return {*this, options_.shuffle ? randperm(rows(), generator) : arange(rows()), position_};
}

Loader::Iterator::Iterator(Loader& loader, Tensor order, int64_t next)
    : loader_(&loader), order_(std::move(order)), next_(next) {
  ++*this;
}

Loader::Iterator& Loader::Iterator::operator++() {
  batch_.clear();
  if (next_ == loader_->size()) {
    loader_->position_ = kBetweenEpochs;
    return *this;
  }
  const int64_t first = next_ * loader_->options_.batch_size;
  const Tensor chosen =
      order_.narrow(0, first, std::min(loader_->options_.batch_size, loader_->rows() - first));
  for (const Tensor& tensor : loader_->tensors_) {
    batch_.push_back(tensor.index_select(0, chosen.to(tensor.device())));
  }
  loader_->position_ = ++next_;
  return *this;
}

StateDict Loader::state_dict() const {
  return {{"rows", tensor(rows())},
          {"batch_size", tensor(options_.batch_size)},
          {"shuffle", tensor(options_.shuffle)},
          {"drop_last", tensor(options_.drop_last)},
          {"seed", tensor(static_cast<int64_t>(seed_))},
          {"epoch", tensor(epochs_begun_)},
          {"position", tensor(position_)}};
}

void Loader::load_state_dict(const StateDict& state) try {
  const StateDict own = state_dict();
  StateDict unread = state;
  for (const char* key : {"rows", "batch_size", "shuffle", "drop_last"}) {
    const auto saved = detail::take_number<int64_t>(unread, key);
    TENON_CHECK(saved == own[key].item<int64_t>(), "'{}' was {}, but is {} here", key, saved,
                own[key].item<int64_t>());
  }
  const auto seed = detail::take_number<int64_t>(unread, "seed");
  const auto epoch = detail::take_number<int64_t>(unread, "epoch");
  const auto position = detail::take_number<int64_t>(unread, "position");
  detail::check_all_read(unread);
  TENON_CHECK(epoch >= 0 && position >= kBetweenEpochs && position <= size(),
              "batch {} of epoch {} is no position in epochs of {} batches", position, epoch, size());
  seed_ = seed;
  epochs_begun_ = epoch;
  position_ = position;
  resuming_ = position != kBetweenEpochs;
} catch (...) {
  detail::rethrow_in("Loader::load_state_dict");
}

}  // namespace tenon::data
