// The jobs of fused attention, in the manner of launchers.h. The operators are in attention_ops.h.
#pragma once

#include "ops/toolkit/cuda/matrix.h"
#include "tenon/generator.h"

namespace tenon::cuda {

/// What the backward needs of each query.
struct alignas(16) QueryTerms {
  float largest;
  /// 1 over the sum of exp(score - largest), or 0 for a query that sees nothing.
  float share;
  /// The dot product of its output and the output's gradient.
  float delta;
  /// One copy moves 16 bytes.
  float unused;
};

/// One pass over all heads. The matrices are those of the first head.
struct Attention {
  static constexpr int64_t kWidestHead = 128;
  /// Positions are 32 bits, with room to round them up.
  static constexpr int64_t kLongest = int64_t{1} << 30;

  /// Both go through the heads in order. After the head's number, the operands of the first are the query,
  /// the key and the value, and those of the second the mask and the two results.
  Walk inputs = {};
  Walk outputs = {};
  /// Every row of these begins and ends at a multiple of 16 bytes.
  Matrix query = {};
  Matrix key = {};
  Matrix value = {};
  /// Every row of these begins at a multiple of the width. A pass may have only one.
  Matrix results[2] = {};

  Array mask = {};
  int64_t mask_query_step = 0;
  int64_t mask_key_step = 0;
  float scale = 1;
  bool causal = false;
  /// A weight is dropped if the top 24 bits of its draw are less than this. The others are multiplied.
  uint32_t drop_below = 0;
  float kept_factor = 1;
  RandomStream stream = {};

  /// The forward can split the keys into pieces, each a multiple of kPieceStep long. The output and the
  /// statistics of each piece then follow those of the one before.
  static constexpr int kPieceStep = 64;
  int64_t pieces = 1;
  int piece_keys = kLongest;

  /// Contiguous [heads, queries, 2].
  float* statistics = nullptr;
  /// In the backward: the output's gradient, whose rows are like the value's, and after the head's number its
  /// place in each head.
  Matrix grad = {};
  Walk grads = {};
  /// Contiguous [heads, queries].
  QueryTerms* terms = nullptr;
  /// If not null, takes the scores' gradient as [heads, queries, keys], except where a causal mask skips it.
  float* scores_grad = nullptr;
};

/// The results are the output in float32, and in the dtype of the inputs. Either may be absent.
void launch_attention(const Attention& job);

/// Combines the results of a forward pass that split its keys. After the query's number, the operand of
/// `queries` is the output. The other arrays are contiguous.
struct AttentionPieces {
  Walk queries;
  int64_t pieces;
  int64_t width;
  const float* piece_outputs;
  const float* piece_statistics;
  Array output;
  /// If not null, takes the output too, in the same layout.
  float* unrounded_output;
  float* statistics;
};
void launch_attention_merge(const AttentionPieces& job);

/// Fills the job's `terms`. After the query's number, the operands of `queries` are the gradient and the
/// float32 output, whose rows are `width` long.
void launch_query_terms(const Attention& job, const Walk& queries, const float* output, int64_t width);
/// The result is the query's gradient.
void launch_query_gradient(const Attention& job);
/// The results are the gradients of the key and the value.
void launch_key_gradients(const Attention& job);

/// Writes contiguous [positions, 2 * pairs]: each position's cosines, and then its sines.
struct RotaryTable {
  float* out;
  int64_t positions;
  int64_t pairs;
  double base;
  int64_t offset;
};
void launch_rotary_table(const RotaryTable& job);

/// The operands of `rows` are the output, the input and the table. Their rows have no gaps.
struct Rotation {
  Walk rows;
  Array out;
  Array input;
  float* table;
  int64_t pairs;
  bool interleaved;
  bool inverse;
};
void launch_rotation(const Rotation& job);

}  // namespace tenon::cuda
