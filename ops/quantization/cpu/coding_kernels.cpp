// Between weights and their codes. A block's rows lie along the lanes, so nothing is reduced across lanes.

#include "core/src/cpu/simd.h"
#include "quantized_matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantization/cpu/coding_kernels.cpp"
#include <hwy/foreach_target.h>

#include "core/src/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace quantized;
using Words = PackOf<uint32_t>;

// The word that holds a column of a group, and the position of the column's lowest bit.
constexpr int64_t word_of(int column, int bits) { return column / kWordColumns % bits; }
constexpr int shift_of(int column, int bits) {
  return static_cast<int>(column % kWordColumns * 8 + column / (kWordColumns * bits) * 4);
}

HWY_INLINE Pack reciprocal_or_zero(Pack denominator) {
  return select(abs(denominator) < Pack(kSmallest), Pack(0), Pack(1) / denominator);
}

HWY_INLINE Pack code_for(Pack scaled, int zero) {
  return hn::Min(hn::Max(nearest_even(scaled).raw, Pack(-zero).raw), Pack(zero - 1).raw);
}

// `values` are those of a group's columns, kBlockRows apart.
template <int kBits>
void encode_group(uint32_t* words, BFloat16* scales, const float* values) {
  Pack highest = load(values);
  Pack lowest = highest;
  Pack nan_or_zero(0);
  HWY_UNROLL(4)
  for (int64_t column = 0; column < kGroupColumns; ++column) {
    const Pack value = load(values + column * kBlockRows);
    highest = larger(value, highest);
    lowest = hn::Min(value.raw, lowest.raw);
    nan_or_zero = nan_or_zero + value * Pack(0);
  }
  const Pack extreme = select(highest >= -lowest, highest, lowest);
  store(scales, extreme * Pack(1 / extreme_code(kBits)) + nan_or_zero);

  // The codes are chosen for the scale as it was rounded.
  const Pack factor = reciprocal_or_zero(load(scales));
  Words packed[kBits];
  for (Words& word : packed) word = Words(0);
  HWY_UNROLL(32)
  for (int column = 0; column < kGroupColumns; ++column) {
    const Pack code =
        code_for(load(values + column * kBlockRows) * factor, zero_code(kBits)) + Pack(zero_code(kBits));
    Words& word = packed[word_of(column, kBits)];
    word = hn::Or(word.raw, hn::ShiftLeftSame(hn::BitCast(Words::Tag(), hn::ConvertTo(Integers(), code.raw)),
                                              shift_of(column, kBits)));
  }
  for (int64_t w = 0; w < kBits; ++w) store(words + w * kBlockRows, packed[w]);
}

template <int kBits, class T>
void decode_group(T* values, int64_t step, const uint32_t* words, const BFloat16* scales) {
  const Pack scale = load(scales);
  HWY_UNROLL(32)
  for (int column = 0; column < kGroupColumns; ++column) {
    const auto word = load(words + word_of(column, kBits) * kBlockRows).raw;
    const auto code = hn::And(hn::ShiftRightSame(word, shift_of(column, kBits)), Words((1 << kBits) - 1).raw);
    const Pack number = hn::ConvertTo(Floats(), hn::BitCast(Integers(), code));
    store(values + column * step, (number - Pack(zero_code(kBits))) * scale);
  }
}

}  // namespace

// `values` is [columns][kBlockRows].
void encode_groups(const QuantizedMatrix& matrix, int64_t block, Span groups, const float* values) {
  for (int64_t group = groups.begin; group < groups.end; ++group, values += kGroupColumns * kBlockRows) {
    for (int64_t lane = 0; lane < kBlockRows; lane += kLanes) {
      (matrix.bits == 8 ? encode_group<8> : encode_group<4>)(matrix.words(block, group) + lane,
                                                             matrix.scales(block, group) + lane,
                                                             values + lane);
    }
  }
}

// `values` is [columns][step], with the matrix's rows along the second axis.
template <class T>
void decode_groups(const QuantizedMatrix& matrix, Span blocks, Span groups, char* values, int64_t step) {
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    T* to = reinterpret_cast<T*>(values) + (block - blocks.begin) * kBlockRows;
    for (int64_t group = groups.begin; group < groups.end; ++group, to += kGroupColumns * step) {
      // A product asks for the next groups next, and the CPU does not foresee so many short runs.
      for (int64_t w = 0; w < matrix.bits; ++w)
        __builtin_prefetch(matrix.words(block, group + groups.size()) + w * kBlockRows, 0, 2);
      for (int64_t lane = 0; lane < kBlockRows; lane += kLanes) {
        (matrix.bits == 8 ? decode_group<8, T> : decode_group<4, T>)(to + lane, step,
                                                                     matrix.words(block, group) + lane,
                                                                     matrix.scales(block, group) + lane);
      }
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(encode_groups);

constexpr int64_t kStripColumns = 8 * kGroupColumns;

// Calls `body(matrix, its plain form, rows, columns)` for strips of each block, which fit in the cache.
template <class Body>
void for_each_strip(const Tensor& plain, const Tensor& codes, const Tensor& scales, const Body& body) {
  if (plain.numel() == 0) return;
  const int64_t blocks = codes.size(-5);
  const int64_t width = plain.size(-1);
  const int64_t count = plain.dim() == 3 ? plain.size(0) : 1;
  parallel_for(0, count * blocks, kTaskElements / (kBlockRows * width), [&](int64_t task, int64_t end) {
    for (; task < end; ++task) {
      MatrixRef values = matrix_in(plain);
      values.data += task / blocks * plain.stride(0) * plain.element_size();
      const int64_t row = task % blocks * kBlockRows;
      for (int64_t column = 0; column < width; column += kStripColumns) {
        body(QuantizedMatrix(codes, scales, task / blocks), values.from(row, column),
             Span{row, std::min(row + kBlockRows, plain.size(-2))},
             Span{column, std::min(column + kStripColumns, width)});
      }
    }
  });
}

Span units_covering(Span span, int64_t unit) { return {span.begin / unit, ceil_div(span.end, unit)}; }

void quantize_kernel(op::TensorPair& out, const Tensor& weight, int64_t /*bits*/) {
  for_each_strip(weight, std::get<0>(out), std::get<1>(out),
                 [](const QuantizedMatrix& matrix, const MatrixRef& plain, Span rows, Span columns) {
                   alignas(64) float turned[kStripColumns * kBlockRows];
                   if (rows.size() < kBlockRows || columns.size() % kGroupColumns != 0)
                     std::ranges::fill(turned, 0.0F);
                   copy_matrix(matrix_at(turned, 1, kBlockRows), plain, rows.size(), columns.size());
                   HWY_DYNAMIC_DISPATCH(encode_groups)(matrix, rows.begin / kBlockRows,
                                                       units_covering(columns, kGroupColumns), turned);
                 });
}

void dequantize_kernel(Tensor& out, const Tensor& codes, const Tensor& scales, int64_t /*rows*/,
                       int64_t /*columns*/, Dtype /*dtype*/) {
  for_each_strip(out, aligned_words(codes), contiguous(scales, kBFloat16),
                 [](const QuantizedMatrix& matrix, const MatrixRef& plain, Span rows, Span columns) {
                   copy_matrix(plain, decode_part(matrix, rows, columns, kFloat32), rows.size(),
                               columns.size());
                 });
}

}  // namespace

MatrixRef decode_part(const QuantizedMatrix& matrix, Span rows, Span columns, Dtype dtype) {
  const Span blocks = units_covering(rows, kBlockRows);
  const Span groups = units_covering(columns, kGroupColumns);
  // An odd number of blocks spreads a column over the cache's sets.
  const int64_t step = (blocks.size() | 1) * kBlockRows;
  char* values = scratch_bytes(groups.size() * kGroupColumns * step * element_size(dtype), Scratch::Decoded);
  (dtype == kBFloat16 ? TENON_FOR_TARGET(decode_groups<BFloat16>) : TENON_FOR_TARGET(decode_groups<float>))(
      matrix, blocks, groups, values, step);
  return MatrixRef{values, dtype, 1, step}.from(rows.begin % kBlockRows, columns.begin % kGroupColumns);
}

void add_coding_kernels() {
  op::quantize.add_kernel(kCPU, kFloatingDtypes, quantize_kernel);
  op::dequantize.add_kernel(kCPU, kUInt8, dequantize_kernel);
}

}  // namespace tenon::cpu
#endif
