// The twins of the instructions in tensor_core.cuh. See Note [Fragments].
#pragma once

#include <array>

#include "emulated_device.h"
#include "emulator.h"

namespace tenon::cuda {

template <class Stored>
void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  struct Lane {
    float a[4][2];
    float b[2][2];
  } mine;
  const auto widen = [](float(&to)[2], uint32_t bits) {
    Stored pair[2];
    std::memcpy(static_cast<void*>(pair), &bits, sizeof(bits));
    for (int i = 0; i < 2; ++i) to[i] = static_cast<float>(pair[i]);
  };
  for (int i = 0; i < 4; ++i) widen(mine.a[i], a[i]);
  widen(mine.b[0], b0);
  widen(mine.b[1], b1);
  const Lane* lanes = emulator::from_each_lane(mine);
  const unsigned lane = threadIdx.x % 32;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      c[i] += lanes[lane / 4 * 4 + k % 8 / 2].a[i / 2 + k / 8 * 2][k % 2] *
              lanes[column * 4 + k % 8 / 2].b[k / 8][k % 2];
    }
  }
}

inline float nearest_tf32(float value) { return emulator::rounded_to_tf32(value); }

inline void multiply_in_tf32(float (&c)[4], const float (&a)[4], const float (&b)[2]) {
  std::array<float, 6> mine = {a[0], a[1], a[2], a[3], b[0], b[1]};
  for (float& value : mine) value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1FFFU);
  const auto* lanes = emulator::from_each_lane(mine);
  const unsigned lane = threadIdx.x % 32;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 8; ++k)
      c[i] += lanes[lane / 4 * 4 + k % 4][i / 2 + k / 4 * 2] * lanes[column * 4 + k % 4][4 + k / 4];
  }
}

template <bool kTransposed>
void load_fragments(uint32_t (&to)[4], const void* row) {
  emulator::check_shared_line(row);
  std::array<uint16_t, 8> mine;
  std::memcpy(mine.data(), row, sizeof(mine));
  const auto* rows = emulator::from_each_lane(mine);
  const unsigned g = threadIdx.x % 32 / 4;
  const unsigned t = threadIdx.x % 4 * 2;
  for (unsigned i = 0; i < 4; ++i, rows += 8) {
    to[i] = kTransposed ? rows[t][g] | uint32_t{rows[t + 1][g]} << 16
                        : rows[g][t] | uint32_t{rows[g][t + 1]} << 16;
  }
}

inline void start_copy(void* shared, const void* global, bool present) {
  emulator::start_copy(shared, present ? global : nullptr);
}
inline void close_copy_group() { emulator::close_copy_group(); }
template <int kPending>
void wait_for_copies() {
  emulator::wait_for_copies(kPending);
}

}  // namespace tenon::cuda
