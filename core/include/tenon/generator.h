#pragma once

#include <cstdint>

#include "tenon/detail/ref.h"

namespace tenon {

class Tensor;

/// A reserved range of random numbers: the Philox4x32-10 blocks `offset`, `offset + 1`, ... under `key`. A
/// kernel computes element i from only the key, the offset and i, so the result does not depend on threading.
struct RandomStream {
  uint64_t key = 0;
  uint64_t offset = 0;
};

/// A handle to a random number generator, whose state is a seed and a count of the numbers reserved so far.
/// Copies of the handle share that state.
class Generator {
 public:
  /// Equal seeds give equal numbers.
  explicit Generator(uint64_t seed = 0);
  // Generator has no move operations, so that a handle is never empty.
  Generator(const Generator&) = default;
  Generator& operator=(const Generator&) = default;
  ~Generator() = default;

  /// Restarts the sequence from `seed`.
  void set_current_seed(uint64_t seed);
  uint64_t current_seed() const;
  /// Returns an independent generator with the same seed and position.
  Generator clone() const;

  /// Save and restore the seed and the position, as a uint8 CPU tensor.
  Tensor get_state() const;
  void set_state(const Tensor& state);

  /// Reserves 64 random bits for each of `elements` values. Throws if the seed's sequence is exhausted.
  RandomStream reserve(int64_t elements) const;

 private:
  struct State;
  detail::Ref<State> state_;
};

/// Returns the generator that is used when none is passed: the one set by this thread's GeneratorGuard, or
/// else the process-wide generator.
Generator default_generator();

/// Gives this thread its own default generator for a scope, so that its random numbers are reproducible
/// regardless of what other threads draw.
class GeneratorGuard {
 public:
  [[nodiscard]] explicit GeneratorGuard(const Generator& generator);
  GeneratorGuard(const GeneratorGuard&) = delete;
  GeneratorGuard& operator=(const GeneratorGuard&) = delete;
  ~GeneratorGuard();

 private:
  Generator generator_;
  const Generator* previous_;
};

/// Seed, read and restore the default generator.
void manual_seed(uint64_t seed);
Tensor get_rng_state();
void set_rng_state(const Tensor& state);

}  // namespace tenon
