#include "tenon/generator.h"

#include <atomic>
#include <cstring>
#include <optional>
#include <utility>

#include "core/src/device/capture.h"
#include "core/src/tensor/raw_tensor.h"
#include "random_tape.h"
#include "replayed_stream.h"

namespace tenon {

struct Generator::State final : detail::RefCounted {
  std::atomic<uint64_t> key = 0;
  std::atomic<uint64_t> offset = 0;
  const bool made_in_capture = detail::active_capture != nullptr;
};

namespace {

constexpr int64_t kStateBytes = sizeof(RandomStream);

thread_local const Generator* thread_generator = nullptr;
thread_local detail::RandomTape* innermost_tape = nullptr;

// Each replay reserves the range anew: from `generator` or, without one, from the default generator then.
RandomStream reserve_in_replays(const std::optional<Generator>& generator, int64_t elements) {
  const void* variable = detail::active_capture->add_variable(sizeof(RandomStream), [=](void* bytes) {
    const RandomStream stream = generator.value_or(default_generator()).reserve(elements);
    std::memcpy(bytes, &stream, sizeof(stream));
  });
  return {reinterpret_cast<uint64_t>(variable), detail::kReplayedStream};
}

// Returns the position before. One from kReplayedStream on would make a kernel read the key as an address.
uint64_t advance(std::atomic<uint64_t>& position, int64_t elements) {
  const uint64_t blocks = (static_cast<uint64_t>(elements) + 1) / 2;
  uint64_t before = position;
  do {
    TENON_CHECK(before + blocks < detail::kReplayedStream,
                "the generator has fewer than {} random numbers left; seed it again", elements);
  } while (!position.compare_exchange_weak(before, before + blocks));
  return before;
}

void refuse_state_in_capture() {
  detail::refuse_in_capture(
      "a replay would not seed a random generator, or read or restore its state; do that outside the step");
}

}  // namespace

Generator::Generator(uint64_t seed) : state_(detail::Ref<State>::make()) { state_->key = seed; }

void Generator::set_current_seed(uint64_t seed) {
  refuse_state_in_capture();
  state_->key = seed;
  state_->offset = 0;
}

uint64_t Generator::current_seed() const { return state_->key; }

Generator Generator::clone() const {
  Generator copy;
  copy.set_state(get_state());
  return copy;
}

Tensor Generator::get_state() const {
  refuse_state_in_capture();
  const RandomStream position = reserve(0);
  Tensor state = detail::allocate({kStateBytes}, kUInt8);
  std::memcpy(state.data_ptr(), &position, kStateBytes);
  return state;
}

void Generator::set_state(const Tensor& state) {
  refuse_state_in_capture();
  TENON_CHECK(state.dtype() == kUInt8 && state.sizes() == IntArrayRef{kStateBytes},
              "set_rng_state: a generator's state is uint8 of shape [{}], got {} of shape {}", kStateBytes,
              state.dtype(), state.sizes());
  RandomStream position;
  std::memcpy(&position, detail::contiguous_on_host(state, kUInt8).data_ptr(), kStateBytes);
  TENON_CHECK(
      position.offset < detail::kReplayedStream,
      "set_rng_state: the bytes are not a valid generator state; pass a tensor that get_rng_state returned");
  state_->key = position.key;
  state_->offset = position.offset;
}

RandomStream Generator::reserve(int64_t elements) const {
  TENON_CHECK(elements >= 0, "Generator::reserve: the count must not be negative, got {}", elements);
  if (elements == 0) return {state_->key, state_->offset};
  // The innermost tape that plays stands in for the generator, and the tapes inside it record.
  using detail::RandomTape;
  RandomTape* source = innermost_tape;
  while (source != nullptr && source->mode_ == RandomTape::Mode::Record) source = source->outer_;
  RandomStream stream;
  if (source != nullptr) {
    stream = source->play(elements);
  } else if (detail::active_capture != nullptr) {
    if (state_->made_in_capture) refuse_state_in_capture();
    const bool is_default = state_.get() == default_generator().state_.get();
    stream = reserve_in_replays(is_default ? std::nullopt : std::optional(*this), elements);
  } else {
    stream = {state_->key, advance(state_->offset, elements)};
  }
  for (RandomTape* tape = innermost_tape; tape != source; tape = tape->outer_) {
    tape->draws_.push_back({elements, stream});
  }
  return stream;
}

detail::RandomTape::RandomTape(Mode mode, std::vector<Draw>& draws)
    : mode_(mode), draws_(draws), outer_(std::exchange(innermost_tape, this)) {}

detail::RandomTape::~RandomTape() { innermost_tape = outer_; }

RandomStream detail::RandomTape::play(int64_t elements) {
  TENON_CHECK(
      mode_ != Mode::Refuse,
      "the model draws random numbers, as dropout does in training mode; call eval() on the model, or "
      "pass the random numbers as an input");
  const int64_t recorded = played_ < draws_.size() ? draws_[played_].elements : 0;
  TENON_CHECK(elements == recorded,
              "it differs from the forward pass: the function now draws {} random numbers, where the forward "
              "pass drew {}",
              elements, recorded);
  return draws_[played_++].stream;
}

Generator default_generator() {
  static const auto* const process_generator = new Generator;
  return thread_generator ? *thread_generator : *process_generator;
}

GeneratorGuard::GeneratorGuard(const Generator& generator)
    : generator_(generator), previous_(std::exchange(thread_generator, &generator_)) {}

GeneratorGuard::~GeneratorGuard() { thread_generator = previous_; }

void manual_seed(uint64_t seed) { default_generator().set_current_seed(seed); }
Tensor get_rng_state() { return default_generator().get_state(); }
void set_rng_state(const Tensor& state) { default_generator().set_state(state); }

}  // namespace tenon
