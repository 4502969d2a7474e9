#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/arrays.h"

namespace tenon::cuda {

/// Operand 0 of both walks is the input, and operand 1 of `kept` the output.
struct Reduction {
  /// The last two take float32 or a 16-bit float, and sum in doubles. Moments are two sums, of the squared
  /// and of the plain distances from an output's first element. All of the first are written before the
  /// second.
  enum Kind : uint8_t { Sum, Product, Maximum, Minimum, SumOfSquares, Moments };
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

/// Divides sums of squares, and perhaps takes their roots. All the arrays are contiguous.
struct Spreads {
  Array out;
  int64_t count;
  const double* squares;
  /// If not null, the plain sums of as many `terms` each, by which the squares are centred.
  const double* sums;
  double terms;
  double divisor;
  bool root;
};
void launch_spreads(const Spreads& job);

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
