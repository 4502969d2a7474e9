// What attention's forward and backward kernels share: one head's operands, and how work is measured out.
#pragma once

#include <array>

#include "ops/attention/ops.h"
#include "ops/toolkit/cpu/gemm/block_product.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {

/// The keys whose scores are held at one time.
inline constexpr int64_t kKeyTile = 128;
/// Tasks begin at multiples of this many queries and keys.
inline constexpr int64_t kQueryBlock = 64;
/// The queries that share one copy of a tile of keys.
inline constexpr int64_t kQueryBand = 256;
/// A call with fewer heads than this cuts each into pieces.
inline constexpr int64_t kWantedTasks = 32;

/// Consecutive queries, keys or columns.
struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
  /// Up to `most` positions, from `offset` positions in.
  Range part(int64_t offset, int64_t most) const { return {first + offset, std::min(most, count - offset)}; }
};

/// Piece `index` of [0, length), cut as evenly as whole blocks allow.
Range piece_of(int64_t length, int64_t pieces, int64_t index);

/// A matrix of any dtype and strides, where it lies. A dimension of size 1 has step 0, so it broadcasts.
struct StridedMatrix {
  char* data = nullptr;
  Dtype dtype = kFloat32;
  int64_t row_step = 0;
  int64_t column_step = 0;

  char* at(int64_t row, int64_t column) const {
    return data + (row * row_step + column * column_step) * element_size(dtype);
  }
  bool has_float_rows() const { return dtype == kFloat32 && column_step == 1; }
  Rows rows() const { return {reinterpret_cast<float*>(data), row_step}; }
};

/// Matrix `index` of a tensor, counting through its leading dimensions. Without data for an absent tensor.
StridedMatrix matrix_of(const Tensor& tensor, int64_t index);

struct Head {
  StridedMatrix query;
  StridedMatrix key;
  StridedMatrix value;
  StridedMatrix mask;
  int64_t width;
  int64_t value_width;
  float scale;
  bool causal;
  double dropout_p;
  /// Starts at this head's first draw.
  RandomStream stream;
  int64_t blocks_per_key;
  /// Whether there are so few queries that each is scored alone, and not in a panel whose lanes would be
  /// idle. The two ways round differently, and the backward pass must get the very same scores: it subtracts
  /// the forward pass's largest from them, and one rounding of a large score is enough to ruin the
  /// exponential.
  bool scores_by_rows;

  /// The first part of `keys` that holds all which these queries may see.
  Range visible(Range keys, Range queries) const {
    return causal ? Range{keys.first, std::clamp<int64_t>(queries.end() - keys.first, 0, keys.count)} : keys;
  }
};

/// What the backward pass reads beside a Head, and where it adds each gradient.
struct HeadGradients {
  StridedMatrix grad;
  StridedMatrix output;
  Rows statistics;
  Rows query;
  Rows key;
  Rows value;
  Rows mask;
};

/// The arguments of op::attention.
struct Attention {
  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  const Tensor& mask;
  double dropout_p;
  bool causal;
  double scale;
  RandomStream stream;

  int64_t head_count() const;
  Head head(int64_t index) const;
  /// The keys that any query may see.
  int64_t seen_keys() const { return causal ? std::min(key.size(-2), query.size(-2)) : key.size(-2); }
  /// How many pieces of work of this size make a task worth handing out.
  int64_t grain(int64_t queries, int64_t keys) const;
};

/// The pitch of working rows: an odd number of cache lines, so that a column spreads over the whole cache.
constexpr int64_t pitch_for(int64_t width) { return (ceil_div(width, 16) | 1) * 16; }

struct BlockShape {
  int64_t rows;
  int64_t pitch;
};

/// Blocks of this thread's working memory.
template <size_t kCount>
std::array<Rows, kCount> scratch_blocks(const BlockShape (&shapes)[kCount]) {
  int64_t total = 0;
  for (const BlockShape& shape : shapes) total += shape.rows * shape.pitch;
  float* next = task_scratch(total);
  std::array<Rows, kCount> blocks;
  for (size_t i = 0; i < kCount; ++i) {
    blocks[i] = {next, shapes[i].pitch};
    next += shapes[i].rows * shapes[i].pitch;
  }
  return blocks;
}

/// Where tasks put float32 results for `out`: itself if it can be, or else `copies` of its shape in a row.
Tensor float_copies(const Tensor& out, int64_t copies);

void add_attention_backward_kernel();

}  // namespace tenon::cpu
