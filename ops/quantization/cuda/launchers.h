#pragma once

#include "ops/cuda_backend/runtime.h"
#include "ops/toolkit/cuda/few_rows.h"

namespace tenon::cuda {

/// A stack of matrices as in Note [Quantised layout]. Both arrays are contiguous, and aligned to 16 bytes.
struct QuantizedStack {
  const uint8_t* codes;
  /// In bfloat16.
  const uint16_t* scales;
  int bits;
  int64_t matrices;
  int64_t rows;
  int64_t columns;
};

/// `out` is contiguous [matrices, rows, columns].
void launch_dequantize(const QuantizedStack& weights, Array out);

/// Rounds as in Note [Rounded inputs], and writes the values that the codes stand for to the contiguous
/// `out`.
void launch_round_inputs(const Matrix& input, Array out);

struct QuantizedProduct {
  FewRows input;
  QuantizedStack weights;
  bool round_input;
  /// Contiguous [input rows, weight rows].
  Array out;
};
void launch_quantized_product(const QuantizedProduct& job);

}  // namespace tenon::cuda
