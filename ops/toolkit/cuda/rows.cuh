// Rows of any width and alignment, read and written 16 bytes at a time.
//
// A loop over a row starts at `-lead()`, so that all its chunks but the first and the last are aligned.
// Another row in the same loop may be aligned otherwise: each of its chunks is then cut from two aligned
// ones.
#pragma once

#include "matrix.h"
#include "warp.cuh"

namespace tenon::cuda {

/// It stays in whole words until it is used, so a thread can ask for several before it waits for the first.
using Chunk = uint4;

template <class Stored>
struct Row {
  static constexpr int kChunk = sizeof(Chunk) / sizeof(Stored);
  using Values = Items<Widened<Stored>, kChunk>;

  Stored* data;
  int64_t width;

  __device__ Row(Stored* data, int64_t width) : data(data), width(width) {}
  __device__ Row(const Matrix& matrix, int64_t row)
      : Row(static_cast<Stored*>(matrix.array.data) + row * matrix.step, matrix.width) {}

  /// The elements by which element `first` lies past an aligned address.
  __device__ int lead(int64_t first = 0) const {
    return static_cast<int>((reinterpret_cast<uintptr_t>(data) / sizeof(Stored) + first) % kChunk);
  }
  __device__ bool holds(int64_t first, int count = 1) const { return first >= 0 && first + count <= width; }

  /// Calls `body(first)` for the chunks that fall to one of `threads` threads.
  template <class Body>
  __device__ void for_chunks(int64_t thread, int64_t threads, const Body& body) const {
    for (int64_t first = thread * kChunk - lead(); first < width; first += threads * kChunk) body(first);
  }

  /// What lies outside the row is 0.
  __device__ Chunk chunk_at(int64_t first) const {
    const int skipped = lead(first);
    if (skipped == 0 && holds(first, kChunk)) return aligned_at(first);
    if (holds(first - skipped, 2 * kChunk))
      return cut(aligned_at(first - skipped), aligned_at(first - skipped + kChunk), skipped * sizeof(Stored));
    Elements elements;
    TENON_UNROLLED
    for (int i = 0; i < kChunk; ++i) elements.at[i] = holds(first + i) ? data[first + i] : Stored{};
    return same_bits<Chunk>(elements);
  }

  /// What lies outside the row is left out.
  __device__ void set_chunk(int64_t first, Chunk chunk) const {
    // nvcc would split a plain assignment, to share code with the loop below.
    if (lead(first) == 0 && holds(first, kChunk))
      return __stwb(reinterpret_cast<Chunk*>(data + first), chunk);
    const auto elements = same_bits<Elements>(chunk);
    TENON_UNROLLED
    for (int i = 0; i < kChunk; ++i) {
      if (holds(first + i)) data[first + i] = elements.at[i];
    }
  }

  __device__ static Values values_of(Chunk chunk) {
    return converted_items<Widened<Stored>>(same_bits<Elements>(chunk));
  }
  __device__ Values values_at(int64_t first) const { return values_of(chunk_at(first)); }
  __device__ void set_values(int64_t first, const Values& values) const {
    set_chunk(first, same_bits<Chunk>(converted_items<Stored>(values)));
  }

  /// A warp does each of these two.
  __device__ void copy_from(Row source) const {
    for_chunks(lane_number(), kWarp, [&](int64_t first) { set_chunk(first, source.chunk_at(first)); });
  }
  __device__ void clear() const {
    for_chunks(lane_number(), kWarp, [&](int64_t first) { set_chunk(first, {}); });
  }

 private:
  using Elements = Items<Stored, kChunk>;

  __device__ Chunk aligned_at(int64_t first) const { return *reinterpret_cast<const Chunk*>(data + first); }

  // 16 of the 32 bytes. It chooses between registers, since indexing them would move them to memory.
  __device__ static Chunk cut(Chunk low, Chunk high, unsigned skipped_bytes) {
    uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    TENON_UNROLLED
    for (int i = 0; i < 6; ++i) words[i] = skipped_bytes & 8 ? words[i + 2] : words[i];
    TENON_UNROLLED
    for (int i = 0; i < 5; ++i) words[i] = skipped_bytes & 4 ? words[i + 1] : words[i];
    TENON_UNROLLED
    for (int i = 0; i < 4; ++i)
      words[i] = static_cast<uint32_t>((uint64_t{words[i + 1]} << 32 | words[i]) >> skipped_bytes % 4 * 8);
    return {words[0], words[1], words[2], words[3]};
  }
};

/// For kernels that only move bits, whatever the dtype.
using Bytes = Row<uint8_t>;
inline Matrix in_bytes(const Matrix& matrix) {
  const int64_t size = element_size(matrix.array.dtype);
  return {{matrix.array.data, kUInt8}, matrix.rows, matrix.width * size, matrix.step * size};
}

/// The threads of a block that works on one row.
inline int threads_for(const Matrix& matrix) {
  return power_of_two(in_bytes(matrix).width / Bytes::kChunk, kWarp, kBlock);
}

}  // namespace tenon::cuda
