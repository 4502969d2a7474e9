// One quantised matrix, as the CPU's kernels read it; see Note [Quantised layout].
#pragma once

#include "ops/quantization/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

using quantized::kBlockRows;
using quantized::kGroupColumns;

/// `codes`, or a copy if they cannot be read as an array of words.
inline Tensor aligned_words(const Tensor& codes) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(detail::host_bytes(codes)) % sizeof(uint32_t) == 0;
  return is_aligned ? contiguous(codes, kUInt8) : codes.clone(MemoryFormat::Contiguous);
}

struct QuantizedMatrix {
  /// Matrix `index` of codes from aligned_words, and of contiguous bfloat16 scales.
  QuantizedMatrix(const Tensor& codes, const Tensor& scales, int64_t index)
      : bits(codes.size(-3)),
        blocks(codes.size(-5)),
        groups(codes.size(-4)),
        first_word(elements<uint32_t>(codes) + index * blocks * groups * bits * kBlockRows),
        first_scale(elements<BFloat16>(scales) + index * blocks * groups * kBlockRows) {}

  /// A group's words, as [bits][16], and its 16 scales.
  uint32_t* words(int64_t block, int64_t group) const {
    return first_word + (block * groups + group) * bits * kBlockRows;
  }
  BFloat16* scales(int64_t block, int64_t group) const {
    return first_scale + (block * groups + group) * kBlockRows;
  }

  int64_t bits;
  int64_t blocks;
  int64_t groups;
  uint32_t* first_word;
  BFloat16* first_scale;
};

/// Decodes a part of the matrix into this thread's Scratch::Decoded, as float32 or bfloat16.
MatrixRef decode_part(const QuantizedMatrix& matrix, Span rows, Span columns, Dtype dtype);

/// The forward product on inputs that are rounded to 8 bits. `input` is a matrix, and `offsets` cut its rows
/// into one group for each matrix of the weight.
void multiply_integers(const Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                       IntArrayRef offsets);

}  // namespace tenon::cpu
