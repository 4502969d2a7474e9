#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"
#include "radix_sort.h"

namespace tenon::cuda {

/// The operands of `lines` are the output, which takes `kept` indices from each line, and the input.
struct Sort {
  static constexpr int kLongestInBlock = 1024;

  Lines lines;
  int64_t* out;
  Array input;
  int64_t kept;
  bool descending;
};
/// For lines of at most kLongestInBlock.
void launch_short_sort(const Sort& job);

/// Longer lines lie end to end in one radix sort. Each pair starts with its position as its value. Its key
/// has the element in the low `value_bits`, and above those the line's number if there is room.
void launch_radix_keys(const Sort& job, const RadixPairs& pairs, int value_bits);
/// Replaces each key by the number of the line that its pair came from.
void launch_line_keys(const Sort& job, const RadixPairs& pairs);
/// Writes the output from the sorted pairs.
void launch_sorted_indices(const Sort& job, const RadixPairs& pairs);

/// Without `out`, it writes the number of true elements in each piece of the contiguous mask to `counts`.
/// With it, `counts` holds the running sums of those, and the coordinates go to `out` as contiguous [true
/// elements, rank].
struct Nonzero {
  static constexpr int kPiece = 1024;

  const bool* mask;
  int64_t count;
  int64_t* counts;
  int64_t* out = nullptr;
  int rank = 0;
  int64_t sizes[Walk::kMaxRank] = {};
};
void launch_nonzero(const Nonzero& job);

/// The operands of `walk` are the output, the values, and the start of each value's sequence.
struct Search {
  Walk walk;
  int64_t* out;
  Array values;
  Array sequences;
  int64_t length;
  int64_t step;
  bool right;
};
void launch_search(const Search& job);

}  // namespace tenon::cuda
