// Quantised weights times inputs that are rounded to 8 bits.
//
// One group of weights stays in registers while the input's rows pass by, with an output feature in each
// lane. So one loop serves a single row, which is bound by reading the weights, and a whole prompt. A group's
// integer sum is exact, and the groups are added in order, so a row's result does not depend on the other
// rows.

#include "core/src/cpu/simd.h"
#include "ops/toolkit/cpu/gemm/tile.h"
#include "quantized_matrix.h"

#ifndef TENON_ROUNDED_GROUP
#define TENON_ROUNDED_GROUP
namespace tenon::cpu {
namespace {

// 32 inputs of one row.
struct RoundedGroup {
  int8_t codes[kGroupColumns];
  // What the integer sum starts from. It takes away the product of the weights' zero code and these codes.
  int32_t start;
  float scale;
};

// Some rows of the input times some blocks of one matrix.
struct Task {
  QuantizedMatrix matrix;
  Span rows;
  Span blocks;
};

constexpr int64_t kMostTaskRows = 96;

}  // namespace
}  // namespace tenon::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/quantization/cpu/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "ops/toolkit/cpu/gemm/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace quantized;
using Ints = PackOf<int32_t>;

constexpr int kGroupWords = kGroupColumns / kWordColumns;
// AVX-512 has the registers for two vectors of weights, and so takes two blocks at once.
constexpr int64_t kVectors = kLanes == kBlockRows ? 2 : 1;
constexpr int64_t kTileColumns = kVectors * kBlockRows;
constexpr int kRowsAtOnce = 4;

// Each way to add the products of four unsigned weights and four signed inputs to every lane.

struct ByVnni {
  static int32_t start(int32_t input_sum, int bits) { return -zero_code(bits) * input_sum; }
  template <int kBits>
  static HWY_INLINE Ints add(Ints weights, Ints inputs, Ints sum) {
    return InQuads::multiply_add(weights, inputs, sum);
  }
  template <int kBits>
  static HWY_INLINE Ints total(Ints sum) {
    return sum;
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// Each half of a lane gets the sum of two products, in 16 bits; see Note [Rounded inputs]. With 4-bit
// weights, those halves can hold the sums of a whole group.
struct WithoutVnni {
  using Halves = hn::Repartition<int16_t, Integers>;

  static int32_t start(int32_t input_sum, int bits) {
    const int32_t whole = ByVnni::start(input_sum, bits);
    return bits == 8 ? whole : static_cast<int32_t>(static_cast<uint16_t>(whole / 2) * 0x10001U);
  }
  template <int kBits>
  static HWY_INLINE Ints add(Ints weights, Ints inputs, Ints sum) {
#if HWY_TARGET == HWY_AVX3
    const hn::Vec<Halves> pairs{_mm512_maddubs_epi16(weights.raw.raw, inputs.raw.raw)};
#else
    const hn::Vec<Halves> pairs{_mm256_maddubs_epi16(weights.raw.raw, inputs.raw.raw)};
#endif
    sum = kBits == 8 ? sum + joined(pairs)
                     : Ints(hn::BitCast(Integers(), hn::Add(hn::BitCast(Halves(), sum.raw), pairs)));
    asm volatile(
        ""
        : "+v"(sum.raw.raw));  // or the compiler holds all the products at once, and spills the weights
    return sum;
  }
  template <int kBits>
  static HWY_INLINE Ints total(Ints sum) {
    return kBits == 8 ? sum : joined(hn::BitCast(Halves(), sum.raw));
  }

  static HWY_INLINE Ints joined(hn::Vec<Halves> halves) {
#if HWY_TARGET == HWY_AVX3
    return hn::Vec<Integers>{_mm512_madd_epi16(halves.raw, _mm512_set1_epi16(1))};
#else
    return hn::Vec<Integers>{_mm256_madd_epi16(halves.raw, _mm256_set1_epi16(1))};
#endif
  }
};
#else
struct WithoutVnni : ByVnni {
  static int32_t start(int32_t input_sum, int bits) { return ByVnni::start(input_sum, bits); }
  template <int kBits>
  static HWY_INLINE Ints add(Ints weights, Ints inputs, Ints sum) {
    HWY_UNROLL(4)
    for (int shift = 0; shift < 32; shift += 8) {
      const Ints weight = hn::And(hn::ShiftRightSame(weights.raw, shift), Ints(0xFF).raw);
      sum = fma(weight, Ints(hn::ShiftRight<24>(hn::ShiftLeftSame(inputs.raw, 24 - shift))), sum);
    }
    return sum;
  }
};
#endif

bool has_vnni() { return tile_kernels(kInt8).group == kWordColumns; }

// One group's weights for kVectors vectors of output features, one in each byte, and their scales.
struct WeightGroup {
  Ints words[kVectors][kGroupWords];
  Pack scales[kVectors];
};

// Vector v's weights are `v * step` groups further on.
template <int kBits>
HWY_INLINE void load_group(WeightGroup& group, const uint32_t* words, const BFloat16* scales, int64_t step) {
  HWY_UNROLL(2)
  for (int64_t v = 0; v < kVectors; ++v) {
    HWY_UNROLL(8)
    for (int64_t w = 0; w < kGroupWords; ++w) {
      const Ints stored = load_words<int32_t>(words + (v * step * kBits + w % kBits) * kBlockRows);
      group.words[v][w] =
          kBits == 8
              ? stored
              : Ints(hn::And(w < kBits ? stored.raw : hn::ShiftRight<4>(stored.raw), Ints(0x0F0F0F0F).raw));
    }
    group.scales[v] = load(scales + v * step * kBlockRows);
  }
}

// Adds the group's share to the sums of kRows rows. Their chains of additions overlap.
template <class Dot, int kBits, int kRows>
HWY_INLINE void add_to_rows(const WeightGroup& group, const RoundedGroup* inputs, float* sums) {
  Ints dots[kRows][kVectors];
  const auto each = [&](const auto& body) HWY_ATTR {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kRows * kVectors; ++i)
      body(i / kVectors, i % kVectors, dots[i / kVectors][i % kVectors]);
  };
  each([&](int64_t r, int64_t /*v*/, Ints& dot) HWY_ATTR { dot = Ints(inputs[r].start); });
  HWY_UNROLL(8)
  for (int64_t w = 0; w < kGroupWords; ++w) {
    each([&](int64_t r, int64_t v, Ints& dot) HWY_ATTR {
      dot = Dot::template add<kBits>(group.words[v][w],
                                     broadcast_word<int32_t>(inputs[r].codes + w * kWordColumns), dot);
    });
  }
  each([&](int64_t r, int64_t v, Ints dot) HWY_ATTR {
    float* sum = sums + r * kTileColumns + v * kBlockRows;
    const Pack exact = hn::ConvertTo(Floats(), Dot::template total<kBits>(dot).raw);
    store(sum, fma(exact, group.scales[v] * Pack(inputs[r].scale), load(sum)));
  });
}

// `sums` is [rows][kTileColumns]. A last block without a partner is multiplied twice.
template <class Dot, int kBits>
[[gnu::flatten]] HWY_NOINLINE void multiply_tile(const QuantizedMatrix& matrix, int64_t block,
                                                 const RoundedGroup* inputs, int64_t input_step, int64_t rows,
                                                 float* sums) {
  const int64_t groups = matrix.groups;
  const int64_t step = block + 1 < matrix.blocks ? groups : 0;
  const uint32_t* words = matrix.words(block, 0);
  const BFloat16* scales = matrix.scales(block, 0);
  // Memory is fetched in its own order, some way beyond the blocks that are being read.
  const int64_t lead = (kVectors - 1) * kVectors * groups + 4096 / (kBits * 64);
  const uint32_t* next_words = words + lead * kBits * kBlockRows;
  const BFloat16* next_scales = scales + (lead + 16) * kBlockRows;
  for (int64_t g = 0; g < groups;
       ++g, words += kBits * kBlockRows, scales += kBlockRows, inputs += input_step) {
    HWY_UNROLL(16)
    for (int64_t line = 0; line < kVectors * kBits; ++line, next_words += kBlockRows)
      __builtin_prefetch(next_words);
    __builtin_prefetch(next_scales += kTileColumns);
    for (int64_t lane = 0; lane < kBlockRows; lane += kLanes) {
      WeightGroup group;
      load_group<kBits>(group, words + lane, scales + lane, step);
      int64_t r = 0;
      for (; r + kRowsAtOnce <= rows; r += kRowsAtOnce)
        add_to_rows<Dot, kBits, kRowsAtOnce>(group, inputs + r, sums + r * kTileColumns + lane);
      for (; r < rows; ++r) add_to_rows<Dot, kBits, 1>(group, inputs + r, sums + r * kTileColumns + lane);
    }
  }
}

// The other value of each pair of neighbours in pack `i`.
HWY_INLINE Pack partners_of(const Pack* packs, int64_t i) {
#if HWY_TARGET == HWY_SCALAR
  return packs[i ^ 1];
#else
  return hn::Reverse2(Floats(), packs[i].raw);
#endif
}

}  // namespace

// Rounds some rows of `input` into `rounded`, which is [groups][all rows].
template <class T>
void round_rows(RoundedGroup* rounded, const Tensor& input, Span rows, int bits) {
  const int64_t width = input.size(1);
  const int64_t all_rows = input.size(0);
  const auto start_for = has_vnni() ? ByVnni::start : WithoutVnni::start;
  constexpr int64_t kPacks = kGroupColumns / kLanes;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const T* values = elements<T>(input) + row * width;
    RoundedGroup* group = rounded + row;
    for (int64_t column = 0; column < width; column += kGroupColumns, group += all_rows) {
      T padded[kGroupColumns];
      const T* from = values + column;
      if (column + kGroupColumns > width) {
        std::fill(std::copy(from, values + width, padded), std::end(padded), T(0.0F));
        from = padded;
      }
      Pack packs[kPacks];
      Pack largest(kSmallest);
      for (int64_t i = 0; i < kPacks; ++i) packs[i] = load(from + i * kLanes);
      for (int64_t i = 0; i < kPacks; ++i)
        largest = larger(larger(abs(packs[i]), abs(packs[i] + partners_of(packs, i))), largest);
      const float scale = max_of_lanes(largest) * (1 / extreme_code(8));
      Pack sum(0);
      for (int64_t i = 0; i < kPacks; ++i) {
        const Pack code = nearest_even(packs[i] * Pack(1 / scale));
        const hn::Rebind<int8_t, Floats> bytes;
        hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(Integers(), code.raw)), bytes,
                   group->codes + i * kLanes);
        sum = sum + code;
      }
      // The sum is NaN exactly if an input is not finite, and the scale passes that on to the results.
      const float total = sum_of_lanes(sum);
      group->scale = std::isnan(total) ? total : scale;
      group->start = std::isnan(total) ? 0 : start_for(static_cast<int32_t>(total), bits);
    }
  }
}

template <class T>
void run_task(const Task& task, const RoundedGroup* rounded, int64_t all_rows, T* out, int64_t width) {
  const bool is_int4 = task.matrix.bits == 4;
  const auto multiply = has_vnni()
                            ? (is_int4 ? multiply_tile<ByVnni, 4> : multiply_tile<ByVnni, 8>)
                            : (is_int4 ? multiply_tile<WithoutVnni, 4> : multiply_tile<WithoutVnni, 8>);
  const int64_t rows = task.rows.size();
  HWY_ALIGN float sums[kMostTaskRows * kTileColumns];
  std::fill_n(sums, rows * kTileColumns, 0.0F);
  for (int64_t block = task.blocks.begin; block < task.blocks.end; block += kVectors) {
    multiply(task.matrix, block, rounded + task.rows.begin, all_rows, rows, sums);
    const int64_t column = block * kBlockRows;
    for (int64_t r = 0; r < rows; ++r) {
      float* row = sums + r * kTileColumns;
      T* to = out + (task.rows.begin + r) * width + column;
      for_each_pack(std::min(kTileColumns, width - column),
                    [=](auto at) HWY_ATTR { at.store(to, load(row + at.index)); });
      for (int64_t i = 0; i < kTileColumns; i += kLanes) store(row + i, Pack(0));
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

std::vector<Task> cut_into_tasks(const Tensor& codes, const Tensor& scales, IntArrayRef offsets) {
  // Work counts the groups that a row multiplies by. Reading a group costs about as much as four rows.
  constexpr int64_t kReadingRows = 4;
  constexpr int64_t kLeastWork = 1000;
  constexpr int64_t kWantedTasks = 64;
  const QuantizedMatrix first(codes, scales, 0);
  int64_t all_work = 0;
  for (size_t e = 0; e + 1 < offsets.size(); ++e) {
    if (offsets[e] < offsets[e + 1])
      all_work += (offsets[e + 1] - offsets[e] + kReadingRows) * first.blocks * first.groups;
  }
  const int64_t task_work = std::max(all_work / kWantedTasks, kLeastWork);
  std::vector<Task> tasks;
  tasks.reserve(2 * kWantedTasks);
  for (int64_t e = 0; e + 1 < std::ssize(offsets); ++e) {
    const int64_t count = offsets[e + 1] - offsets[e];
    if (count == 0) continue;
    const QuantizedMatrix matrix(codes, scales, e);
    const int64_t rows = ceil_div(count, ceil_div(count, kMostTaskRows));
    // An even number, since a tile may take two blocks.
    const int64_t blocks = round_up(ceil_div(task_work, (rows + kReadingRows) * matrix.groups), 2);
    for (int64_t row = offsets[e]; row < offsets[e + 1]; row += rows) {
      for (int64_t block = 0; block < matrix.blocks; block += blocks) {
        tasks.push_back({matrix,
                         {row, std::min(row + rows, offsets[e + 1])},
                         {block, std::min(block + blocks, matrix.blocks)}});
      }
    }
  }
  return tasks;
}

template <class T>
void multiply_as(const Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                 IntArrayRef offsets) {
  const int64_t rows = input.size(0);
  const Tensor dense = contiguous(input, input.dtype());
  const Tensor memory = detail::allocate({codes.size(-4), rows, int64_t{sizeof(RoundedGroup)}}, kUInt8);
  auto* rounded = elements<RoundedGroup>(memory);
  parallel_for(0, rows, kTaskElements / 8 / input.size(1), [&](int64_t begin, int64_t end) {
    TENON_FOR_TARGET(round_rows<T>)(rounded, dense, {begin, end}, static_cast<int>(codes.size(-3)));
  });
  const std::vector<Task> tasks = cut_into_tasks(codes, scales, offsets);
  parallel_tasks(std::ssize(tasks),
                 [&, run = TENON_FOR_TARGET(run_task<T>), results = elements<T>(out),
                  width = out.size(-1)](int64_t i) { run(tasks[i], rounded, rows, results, width); });
}

}  // namespace

void multiply_integers(const Tensor& out, const Tensor& input, const Tensor& codes, const Tensor& scales,
                       IntArrayRef offsets) {
  if (input.dtype() == kFloat32) return multiply_as<float>(out, input, codes, scales, offsets);
  (input.dtype() == kBFloat16 ? multiply_as<BFloat16> : multiply_as<Half>)(out, input, codes, scales,
                                                                           offsets);
}

}  // namespace tenon::cpu
#endif
