#pragma once

#include <cstdint>

#include "tenon/detail/ref.h"

namespace tenon {

class Tensor;

/// A reserved range of random numbers: Philox4x32-10 blocks `offset`, `offset + 1`, ... under `key`.
/// A kernel computes element i from these two and i alone, so threads cannot change the result.
struct RandomStream {
  uint64_t key = 0;
  uint64_t offset = 0;
};

/// A handle to a seed and a count of the random numbers reserved so far. Copies share both.
class Generator {
 public:
  /// Equal seeds give equal numbers.
  explicit Generator(uint64_t seed = 0);
  // There is no move, so that no handle is ever empty.
  Generator(const Generator&) = default;
  Generator& operator=(const Generator&) = default;
  ~Generator() = default;

  /// Restarts from `seed`.
  void set_current_seed(uint64_t seed);
  uint64_t current_seed() const;
  /// An independent generator at the same position.
  Generator clone() const;

  /// Seed and position, as a uint8 CPU tensor.
  Tensor get_state() const;
  void set_state(const Tensor& state);

  /// Reserves 64 random bits for each of `elements` values. Throws once the seed has none left.
  RandomStream reserve(int64_t elements) const;

 private:
  struct State;
  detail::Ref<State> state_;
};

/// The generator used when none is passed: this thread's GeneratorGuard's, or else the process's.
Generator default_generator();

/// Gives this thread its own default generator for a scope, so that its numbers repeat whatever
/// other threads draw.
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
