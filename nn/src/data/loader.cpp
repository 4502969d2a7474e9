#include "tenon/data/loader.h"

#include <algorithm>
#include <ranges>

#include "batch_share.h"
#include "core/src/random/philox.h"
#include "nn/src/training/saved_state.h"
#include "prefetcher.h"
#include "tenon/autocast.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon {
namespace detail {
namespace {

constexpr int64_t kMaxWorkers = 1024;

// An epoch has one key, and derives all others from it, so that no number depends on which were drawn before.
enum class Purpose : uint8_t { Items = 1, Collation };
uint64_t derived_key(uint64_t key, Purpose purpose, int64_t index) {
  return random_bits({.key = key, .offset = static_cast<uint64_t>(purpose) << 60}, index);
}

Tensor checked_weights(int64_t rows, const data::LoaderOptions& options) {
  TENON_CHECK(options.weights.sizes() == IntArrayRef(rows),
              "there must be one weight for each of the {} rows, but the weights have shape {}", rows,
              options.weights.sizes());
  Tensor weights = options.weights.detach().to(kCPU, kFloat64).clone();
  TENON_CHECK(((weights >= 0) & weights.isfinite()).all().item<bool>(),
              "the weights must be finite and not negative");
  const int64_t samples = options.num_samples.value_or(rows);
  const auto possible = (weights > 0).sum().item<int64_t>();
  TENON_CHECK(samples > 0 && possible >= (options.replacement ? 1 : samples),
              "cannot draw {} samples {} replacement from {} rows of positive weight", samples,
              options.replacement ? "with" : "without", possible);
  return weights;
}

Epochs epochs_of_rows(std::vector<Tensor> tensors, const data::LoaderOptions& options) {
  TENON_CHECK(!tensors.empty(), "Loader: needs at least one tensor");
  for (const Tensor& tensor : tensors) {
    TENON_CHECK(tensor.defined() && tensor.dim() > 0,
                "Loader: each tensor must be defined and have at least one dimension, the first of which "
                "indexes the rows");
    TENON_CHECK(tensor.size(0) == tensors[0].size(0),
                "Loader: the tensors must have the same number of rows, got shapes {} and {}",
                tensors[0].sizes(), tensor.sizes());
  }
  const int64_t rows = tensors[0].size(0);
  const auto gather = [tensors = std::move(tensors)](const BatchRows& chosen) {
    auto batch = std::make_shared<std::vector<Tensor>>();
    for (const Tensor& tensor : tensors)
      batch->push_back(tensor.index_select(0, chosen.rows.to(tensor.device())));
    return batch;
  };
  return {rows, gather, /*draws_numbers*/ false, options};
}

}  // namespace

void BatchRows::for_each(const std::function<void(int64_t row)>& visit) const {
  for (int64_t i = 0; i < rows.numel(); ++i) {
    const GeneratorGuard own(Generator(derived_key(key, Purpose::Items, first_place + i)));
    const int64_t row = rows.data_ptr<int64_t>()[i];
    try {
      visit(row);
    } catch (...) {
      rethrow_in(message("Loader: item {}", {row}));
    }
  }
}

Epochs::Epochs(int64_t rows, BatchMaker make_batch, bool draws_numbers,
               const data::LoaderOptions& options) try
    : rows_(rows), make_batch_(std::move(make_batch)), options_(options) {
  TENON_CHECK(rows >= 0, "the data set's size must not be negative, got {}", rows);
  TENON_CHECK(options.batch_size > 0, "the batch size must be positive, got {}", options.batch_size);
  TENON_CHECK(options.num_workers >= 0 && options.num_workers <= kMaxWorkers,
              "num_workers must be from 0 to {}, got {}", kMaxWorkers, options.num_workers);
  TENON_CHECK(options.prefetch_factor > 0, "prefetch_factor must be positive, got {}",
              options.prefetch_factor);
  const bool weighted = options.weights.defined();
  TENON_CHECK(
      weighted || !options.num_samples,
      "num_samples needs weights to sample by; set the weights option too, or leave num_samples unset");
  if (weighted) options_.weights = checked_weights(rows, options);
  if (draws_numbers || options.shuffle || weighted) {
    progress_.seed = options.seed ? *options.seed : random_bits(default_generator().reserve(1), 0);
  }
  options.group.check_same(
      message("a Loader of {} rows, in {} batches of {}", {rows, batches(), options.batch_size}));
  options.group.broadcast(from_blob(&progress_.seed, {}, kInt64));
} catch (...) {
  rethrow_in("Loader");
}

int64_t Epochs::batches() const {
  const bool short_batch = !options_.drop_last && samples() % options_.batch_size != 0;
  return samples() / options_.batch_size + (short_batch ? 1 : 0);
}

double Epochs::weight_of(int64_t batch) const {
  const int64_t rows = std::min(options_.batch_size, samples() - batch * options_.batch_size);
  return rows == 0 ? 1 : share_of_batch(rows, options_.batch_size, options_.group).weight;
}

double Epochs::weight() const {
  const int64_t done = unfinished_epoch().value_or(Position{}).batches_done;
  return live_weights_.innermost().value_or(weight_of(std::max<int64_t>(done - 1, 0)));
}

std::optional<Epochs::Position> Epochs::unfinished_epoch() const {
  for (const std::weak_ptr<Position>& loop : std::views::reverse(progress_.loops)) {
    if (const std::shared_ptr<Position> position = loop.lock()) return *position;
  }
  return progress_.interrupted;
}

std::shared_ptr<Prefetcher> Epochs::batches_from(Position start) const {
  TENON_CHECK(make_batch_, "Loader: this loader has been moved from");
  const uint64_t key = random_bits({.key = progress_.seed}, start.epoch);
  const Generator generator(key);
  const Tensor order = options_.weights.defined()
                           ? options_.weights.multinomial(samples(), options_.replacement, generator)
                       : options_.shuffle ? randperm(rows_, generator)
                                          : arange(rows_);
  // It holds all that it needs, and sets this thread's modes, so that it gives the same on any thread.
  const auto make = [key, order, make_batch = make_batch_, size = options_.batch_size, group = options_.group,
                     records = GradMode::is_enabled()](int64_t number) {
    const AutoGradMode grad_mode(records);
    const AutocastGuard no_autocast(kFloat32);
    const GeneratorGuard own(
        Generator(derived_key(key, Purpose::Collation, number * group.size() + group.rank())));
    const int64_t first = number * size;
    const BatchShare share = share_of_batch(std::min(size, order.numel() - first), size, group);
    return make_batch({order.narrow(0, first + share.first, share.count), first + share.first, key});
  };
  return std::make_shared<Prefetcher>(make, start.batches_done, batches(), options_.num_workers,
                                      options_.num_workers * std::min(options_.prefetch_factor, batches()));
}

Epochs::Cursor::Cursor(Epochs& epochs) : epochs_(&epochs) { open(); }

void Epochs::Cursor::open() {
  const Progress& progress = epochs_->progress_;
  changes_seen_ = progress.changes;
  loads_seen_ = progress.loads;
  position_ =
      std::make_shared<Position>(progress.interrupted.value_or(Position{progress.epochs_begun + 1, 0}));
  index_ = position_->batches_done;
  source_ = epochs_->batches_from(*position_);
  fetch();
}

// Two iterators that were made together must not deal the same epoch.
void Epochs::Cursor::reopen_if_overtaken() {
  if (!is_loop_ && !was_read_ && changes_seen_ != epochs_->progress_.changes) open();
}

void Epochs::Cursor::become_loop() {
  reopen_if_overtaken();
  Progress& progress = epochs_->progress_;
  if (!std::exchange(is_loop_, true)) ++progress.changes;
  progress.interrupted.reset();
  progress.epochs_begun = std::max(progress.epochs_begun, position_->epoch);
  std::erase_if(progress.loops, [&](const auto& loop) { return loop.expired() || loop.lock() == position_; });
  if (index_ < epochs_->batches()) progress.loops.push_back(position_);
}

void Epochs::Cursor::fetch() {
  batch_.reset();
  weight_.reset();
  if (index_ == epochs_->batches()) return;
  batch_ = source_->take(index_);
  if (epochs_->options_.group.size() > 1) {
    weight_ = std::make_shared<const double>(epochs_->weight_of(index_));
    epochs_->live_weights_.add(weight_);
    note_shared_batch(weight_);
  }
}

// A batch counts as handed out once it is read, so a state saved after `++` does not skip the one just
// fetched.
const void* Epochs::Cursor::batch() {
  reopen_if_overtaken();
  TENON_CHECK(batch_,
              "Loader: the iterator has no batch, since its epoch has ended or making the batch failed");
  was_read_ = true;
  position_->batches_done = index_ + 1;
  return batch_.get();
}

bool Epochs::Cursor::is_at_end() {
  if (!is_loop_) become_loop();
  return batch_ == nullptr;
}

void Epochs::Cursor::advance() {
  reopen_if_overtaken();
  // After a load of another position the loop goes on from there, or ends if that is between epochs.
  if (const Progress& progress = epochs_->progress_;
      std::exchange(loads_seen_, progress.loads) != progress.loads && progress.interrupted != *position_) {
    if (progress.interrupted) {
      open();
      return become_loop();
    }
    is_loop_ = true;
    index_ = epochs_->batches();
    return fetch();
  }
  // A batch that could not be made is tried again.
  if (batch_) position_->batches_done = ++index_;
  become_loop();
  fetch();
}

StateDict Epochs::settings() const {
  StateDict state = {{"rows", tensor(rows_)},
                     {"batch_size", tensor(options_.batch_size)},
                     {"shuffle", tensor(options_.shuffle)},
                     {"drop_last", tensor(options_.drop_last)}};
  if (options_.weights.defined()) {
    state["num_samples"] = tensor(samples());
    state["replacement"] = tensor(options_.replacement);
  }
  return state;
}

StateDict Epochs::state_dict() const {
  StateDict state = settings();
  const std::optional<Position> unfinished = unfinished_epoch();
  state["seed"] = tensor(static_cast<int64_t>(progress_.seed));
  state["epoch"] = tensor(unfinished ? unfinished->epoch : progress_.epochs_begun);
  state["position"] = tensor(unfinished ? unfinished->batches_done : kBetweenEpochs);
  if (unfinished && unfinished->epoch < progress_.epochs_begun)
    state["epochs_begun"] = tensor(progress_.epochs_begun);
  return state;
}

void Epochs::load_state_dict(const StateDict& state) try {
  StateDict unread = state;
  for (const auto& [key, own] : settings()) {
    const auto saved = take_number<int64_t>(unread, key);
    TENON_CHECK(saved == own.item<int64_t>(),
                "the loader must have the settings that it was saved with: '{}' was {}, but is {} here", key,
                saved, own.item<int64_t>());
  }
  const auto seed = take_number<int64_t>(unread, "seed");
  const auto epoch = take_number<int64_t>(unread, "epoch");
  const auto position = take_number<int64_t>(unread, "position");
  const int64_t begun =
      unread.contains("epochs_begun") ? take_number<int64_t>(unread, "epochs_begun") : epoch;
  check_all_read(unread);
  TENON_CHECK(
      epoch >= 0 && std::max(epoch, begun) < INT64_MAX && position >= kBetweenEpochs && position <= batches(),
      "the saved position, batch {} of epoch {}, is out of range for a loader with {} batches in each epoch",
      position, epoch, batches());
  progress_.seed = seed;
  progress_.epochs_begun = std::max(epoch, begun);
  progress_.interrupted =
      position == kBetweenEpochs ? std::nullopt : std::optional(Position{epoch, position});
  progress_.loops.clear();
  ++progress_.changes;
  ++progress_.loads;
} catch (...) {
  rethrow_in("Loader::load_state_dict");
}

}  // namespace detail

data::Loader::Loader(std::vector<Tensor> tensors, const LoaderOptions& options)
    : LoaderOf(detail::epochs_of_rows(std::move(tensors), options)) {}

}  // namespace tenon
