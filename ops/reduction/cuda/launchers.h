#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda {

/// Operand 0 of both walks is the input, and operand 1 of `kept` the output.
struct Reduction {
  /// A sum of squares takes float32 or a 16-bit float, and is summed in doubles.
  enum Kind : uint8_t { Sum, Product, Maximum, Minimum, SumOfSquares };
  Kind kind;
  Walk kept = {};
  Walk reduced = {};
  Array input = {};
  /// Each of this many pieces of the reduced elements gives a result, side by side in the output.
  int64_t pieces = 1;
  /// A multiple of 4.
  int64_t piece_length = 0;
  /// Either may be absent.
  Array values = {};
  int64_t* positions = nullptr;
  /// The position that each input element stands for, if not its own.
  const int64_t* input_positions = nullptr;
};
void launch_reduction(const Reduction& job);

/// The operands of `lines` are the output, the input and, in the backward, the forward's output.
struct Softmax {
  Lines lines;
  Array out;
  Array input;
  Array output;
  bool logarithmic;
};
void launch_softmax(const Softmax& job);

/// The operands of `lines` are the output and the input.
struct Scan {
  Lines lines;
  Array out;
  Array input;
  bool multiplies;
  /// A line that is longer is cut into pieces, and needs 16 bytes of working memory for each.
  int64_t piece_length;
  void* piece_totals;
};
void launch_scan(const Scan& job);

}  // namespace tenon::cuda
