// Reading quantised weights; see Note [Quantised layout].

#include "launchers.h"
#include "ops/quantization/layout.h"
#include "ops/toolkit/cuda/warp.cuh"

namespace tenon::cuda {
namespace {

using namespace quantized;

static_assert(kGroupColumns == kWarp);

TENON_HD int64_t groups_in(int64_t columns) { return blocks_for(columns, kGroupColumns); }
TENON_HD int64_t blocks_in(const QuantizedStack& weights) { return blocks_for(weights.rows, kBlockRows); }

__device__ float scale_from(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }

// The number that the code at bit `shift` of a word stands for, before its scale. In the last bits of 2^23 a
// code is already a float, and a GPU converts integers at an eighth of the rate at which it adds.
template <int kBits>
__device__ float number_in(uint32_t word, int shift) {
  return same_bits<float>((word >> shift & ((1U << kBits) - 1)) | 0x4B000000U) - (0x1p23F + zero_code(kBits));
}

// A thread takes eight neighbouring columns of a row, and a warp 32 columns of eight rows.
template <class Stored, int kBits>
__global__ void __launch_bounds__(kBlock)
    dequantize(const __grid_constant__ QuantizedStack weights, Stored* out) {
  const int64_t group = thread_number() / (4 * kBlockRows);
  const int64_t groups = groups_in(weights.columns);
  const auto own_row = static_cast<int>(threadIdx.x / 4 % kBlockRows);
  const auto own_column = static_cast<int>(threadIdx.x % 4 * 8);
  const int64_t block = group / groups;
  const int64_t matrix = block / blocks_in(weights);
  const int64_t row = block % blocks_in(weights) * kBlockRows + own_row;
  const int64_t column = group % groups * kGroupColumns + own_column;
  if (matrix >= weights.matrices || row >= weights.rows) return;
  const uint32_t* words = reinterpret_cast<const uint32_t*>(weights.codes) +
                          (group * kBits + own_column / kWordColumns % kBits) * kBlockRows + own_row;
  const uint32_t pair[] = {words[0], words[kBlockRows]};
  const float scale = scale_from(weights.scales[group * kBlockRows + own_row]);
  const int half = kBits == 4 ? own_column / 16 * 4 : 0;
  Items<Stored, 8> values;
  TENON_UNROLLED
  for (int i = 0; i < 8; ++i)
    values.at[i] = converted<Stored>(number_in<kBits>(pair[i / 4], i % 4 * 8 + half) * scale);
  const int64_t first = (matrix * weights.rows + row) * weights.columns + column;
  if (weights.columns % 8 == 0) {
    if (column < weights.columns) reinterpret_cast<Items<Stored, 8>*>(out)[first / 8] = values;
    return;
  }
  TENON_UNROLLED
  for (int i = 0; i < 8; ++i) {
    if (column + i < weights.columns) out[first + i] = values.at[i];
  }
}

// Each lane of a warp passes one input of a group; see Note [Rounded inputs].
__device__ float rounded_in_group(float input) {
  // As bits, magnitudes keep their order, and NaN is the largest.
  const auto magnitude = [](float value) { return same_bits<uint32_t>(value) & 0x7FFFFFFFU; };
  uint32_t largest =
      std::max({magnitude(input), magnitude(input + from_lane_at(1, input)), magnitude(kSmallest)});
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    largest = std::max(largest, from_lane_at(distance, largest));
  const float scale = same_bits<float>(largest) * (1 / extreme_code(8));
  return std::nearbyint(input * (1 / scale)) * scale;
}

template <class Stored>
__device__ float input_at(const Matrix& input, int64_t row, int64_t column) {
  return column < input.width
             ? converted<float>(static_cast<const Stored*>(input.array.data)[row * input.step + column])
             : 0;
}

template <class Stored>
__global__ void __launch_bounds__(kBlock) round_inputs(const __grid_constant__ Matrix input, Stored* out) {
  const int64_t row = warp_number() / groups_in(input.width);
  if (row >= input.rows) return;
  const int64_t column = warp_number() % groups_in(input.width) * kGroupColumns + lane_number();
  const float rounded = rounded_in_group(input_at<Stored>(input, row, column));
  if (column < input.width) out[row * input.width + column] = converted<Stored>(rounded);
}

// A thread block computes the 16 outputs of one block of the weights for one input row. Its warps take turns
// with the groups. A lane holds the same word of kBits / 2 neighbouring rows.
template <class Stored, int kBits>
__global__ void __launch_bounds__(kBlock) multiply_few_rows(const __grid_constant__ QuantizedProduct job) {
  constexpr int kRows = kBits / 2;
  constexpr int kLanesPerWord = kBlockRows / kRows;
  constexpr int kWarps = kBlock / kWarp;
  constexpr int kLoadsUnderWay = 4;
  const QuantizedStack& weights = job.weights;
  const int lane = lane_number();
  const auto warp = static_cast<int>(threadIdx.x / kWarp);
  const int64_t groups = groups_in(weights.columns);
  const int64_t first_group = (job.input.matrices[blockIdx.y] * blocks_in(weights) + blockIdx.x) * groups;
  const auto* all_words =
      reinterpret_cast<const Items<uint32_t, kRows>*>(weights.codes) + first_group * kWarp;
  const auto* all_scales =
      reinterpret_cast<const Items<uint16_t, kRows>*>(weights.scales) + first_group * kLanesPerWord;
  float sums[kRows] = {};
  for (int64_t first = warp; first < groups; first += int64_t{kLoadsUnderWay} * kWarps) {
    Items<uint32_t, kRows> words[kLoadsUnderWay] = {};
    Items<uint16_t, kRows> scales[kLoadsUnderWay] = {};
    float inputs[kLoadsUnderWay] = {};
    TENON_UNROLLED
    for (int turn = 0; turn < kLoadsUnderWay; ++turn) {
      const int64_t group = first + int64_t{turn} * kWarps;
      if (group >= groups) continue;
      words[turn] = all_words[group * kWarp + lane];
      scales[turn] = all_scales[group * kLanesPerWord + lane % kLanesPerWord];
      inputs[turn] = input_at<Stored>(job.input.rows, blockIdx.y, group * kGroupColumns + lane);
    }
    TENON_UNROLLED
    for (int turn = 0; turn < kLoadsUnderWay; ++turn) {
      if (first + int64_t{turn} * kWarps >= groups) continue;
      const float own_input = job.round_input ? rounded_in_group(inputs[turn]) : inputs[turn];
      float dots[kRows] = {};
      TENON_UNROLLED
      for (int code = 0; code < 32 / kBits; ++code) {
        const int byte = code % 4;
        const int half = code / 4;
        const float input = __shfl_sync(kEveryLane, own_input, lane / kLanesPerWord * 4 + byte + 16 * half);
        for (int r = 0; r < kRows; ++r)
          dots[r] += input * number_in<kBits>(words[turn].at[r], 8 * byte + 4 * half);
      }
      for (int r = 0; r < kRows; ++r) sums[r] += dots[r] * scale_from(scales[turn].at[r]);
    }
  }

  TENON_SHARED(float, by_warp, kWarps* kBlockRows);
  TENON_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    for (int distance = kLanesPerWord; distance < kWarp; distance *= 2)
      sums[r] += from_lane_at(distance, sums[r]);
    if (lane < kLanesPerWord) by_warp[warp * kBlockRows + int64_t{lane} * kRows + r] = sums[r];
  }
  __syncthreads();
  const int64_t output = blockIdx.x * kBlockRows + threadIdx.x;
  if (threadIdx.x >= kBlockRows || output >= weights.rows) return;
  float sum = 0;
  for (int other = 0; other < kWarps; ++other) sum += by_warp[other * kBlockRows + threadIdx.x];
  static_cast<Stored*>(job.out.data)[blockIdx.y * weights.rows + output] = converted<Stored>(sum);
}

}  // namespace

void launch_dequantize(const QuantizedStack& weights, Array out) {
  const Grid grid =
      grid_for(weights.matrices * blocks_in(weights) * groups_in(weights.columns) * 4 * kBlockRows);
  in_stored(out.dtype, [&]<class Stored>() {
    launch(weights.bits == 8 ? dequantize<Stored, 8> : dequantize<Stored, 4>, grid, weights,
           static_cast<Stored*>(out.data));
  });
}

void launch_round_inputs(const Matrix& input, Array out) {
  in_stored_below_double(out.dtype, [&]<class Stored>() {
    launch(round_inputs<Stored>, warps_for(input.rows * groups_in(input.width)), input,
           static_cast<Stored*>(out.data));
  });
}

void launch_quantized_product(const QuantizedProduct& job) {
  in_stored_below_double(job.out.dtype, [&]<class Stored>() {
    launch(job.weights.bits == 8 ? multiply_few_rows<Stored, 8> : multiply_few_rows<Stored, 4>,
           {blocks_in(job.weights), kBlock, job.input.rows.rows}, job);
  });
}

}  // namespace tenon::cuda
