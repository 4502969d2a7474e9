// What attention's forward and backward both do to a patch of scores: scaling, masks and dropout.
#pragma once

#include "attention_tiles.cuh"
#include "core/src/random/philox.h"
#include "core/src/random/replayed_stream.h"
#include "launchers.h"

namespace tenon::cuda {

/// Where a warp's patches of scores lie. Their rows are queries and their columns keys, or with kOwnsKeys the
/// other way round. kPlain promises that there is neither a mask tensor nor dropout, which frees many
/// registers.
template <class Stored, bool kPlain, bool kOwnsKeys>
struct Scores {
  static constexpr int kBlockRows = kWarpGroup / kWarp * kWarpRows;

  const Attention& job;
  int queries = static_cast<int>(job.query.rows);
  int keys = static_cast<int>(job.key.rows);
  unsigned blocks_per_head = ((kOwnsKeys ? keys : queries) + kBlockRows - 1) / kBlockRows;
  unsigned head = blockIdx.x / blocks_per_head;
  /// Under a causal mask the last queries and the first keys take longest, so they start first.
  int block_row =
      kBlockRows * static_cast<int>(kOwnsKeys ? blockIdx.x % blocks_per_head
                                              : blocks_per_head - 1 - blockIdx.x % blocks_per_head);
  int first_row = block_row + static_cast<int>(threadIdx.x / kWarp) * kWarpRows;
  int64_t mask_offset = has_mask() ? job.outputs[head][1] : 0;

  __device__ bool has_mask() const { return !kPlain && job.mask.data; }
  __device__ bool drops() const { return !kPlain && job.drop_below > 0; }

  static Grid grid_of(const Attention& job, int shared_bytes) {
    return {job.inputs.count * blocks_for(kOwnsKeys ? job.key.rows : job.query.rows, kBlockRows), kWarpGroup,
            job.pieces, shared_bytes};
  }

  /// The columns that the block has to visit.
  __device__ int begin() const { return kOwnsKeys && job.causal ? block_row : 0; }
  __device__ int end() const {
    if (kOwnsKeys) return queries;
    return job.causal ? std::min(keys, block_row + kBlockRows) : keys;
  }

  /// Whether the warp can skip these columns. With 16-bit floats it never does, since it may be part of a
  /// warp group's product.
  __device__ bool are_hidden(int first_column, int columns) const {
    if (sizeof(Stored) == 2) return false;
    if (first_row >= (kOwnsKeys ? keys : queries)) return true;
    return job.causal &&
           (kOwnsKeys ? first_row >= first_column + columns : first_column >= first_row + kWarpRows);
  }

  /// Calls `body(n, i, query, key)` for each of this lane's elements.
  template <int kColumns, class Body>
  __device__ __forceinline__ void for_each(int first_column, const Body& body) const {
    Patch<kColumns>::for_each([&](int n, int i) {
      const int row = first_row + Patch<kColumns>::row_of(i);
      const int column = first_column + Patch<kColumns>::column_of(n, i);
      body(n, i, kOwnsKeys ? column : row, kOwnsKeys ? row : column);
    });
  }

  /// Turns dot products into scores, which are -inf beyond the last query or key.
  template <int kColumns>
  __device__ __forceinline__ void scale_and_mask(Patch<kColumns>& patch, int first_column) const {
    // Fused with a later subtraction, the product would not cancel the largest score exactly.
    patch.for_each([&](int n, int i) { patch.at[n][i] = __fmul_rn(patch.at[n][i], job.scale); });
    if (has_mask()) {
      for_each<kColumns>(first_column, [&](int n, int i, int query, int key) {
        if (query < queries && key < keys) patch.at[n][i] += mask_at(query, key);
      });
    }
    const int first_query = kOwnsKeys ? first_column : first_row;
    const int query_end = first_query + (kOwnsKeys ? kColumns : kWarpRows);
    const int key_end = kOwnsKeys ? first_row + kWarpRows : first_column + kColumns;
    if (query_end <= queries && key_end <= keys && (!job.causal || key_end <= first_query + 1)) return;
    // Each of the lane's two rows sees one range of columns, counted here from the lane's first.
    const int own_first = first_column + patch.column_of(0, 0);
    int begins[2];
    int ends[2];
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + patch.row_of(2 * half);
      const int end = kOwnsKeys ? queries : std::min(keys, job.causal ? row + 1 : keys);
      begins[half] = kOwnsKeys && job.causal ? row - own_first : 0;
      ends[half] = row < (kOwnsKeys ? keys : queries) ? end - own_first : 0;
    }
    patch.for_each([&](int n, int i) {
      const int column = 8 * n + i % 2;
      if (column >= ends[i / 2] || (kOwnsKeys && column < begins[i / 2])) patch.at[n][i] = -INFINITY;
    });
  }

  /// Bit 4 n + i says whether dropout keeps element [n][i]. A block of the stream serves four queries of one
  /// key, so eight columns need 32 blocks: each lane draws one, and the lanes then trade the bits.
  template <int kColumns>
  __device__ __forceinline__ uint32_t kept_by_dropout(int first_column) const {
    if (!drops()) return ~0U;
    const int lane = lane_number();
    uint32_t drawn = 0;
    TENON_NOT_UNROLLED
    for (int n = 0; n < kColumns / 8; ++n) {
      const int key = kOwnsKeys ? first_row + lane % 16 : first_column + 8 * n + lane % 8;
      const int four = kOwnsKeys ? first_column / 4 + 2 * n + lane / 16 : first_row / 4 + lane / 8;
      const std::array<uint32_t, 4> words = detail::philox(
          detail::resolved(job.stream), (int64_t{head} * keys + key) * ((queries + 3) / 4) + four);
      for (int w = 0; w < 4; ++w) drawn |= uint32_t{words[w] >> 8 >= job.drop_below} << (4 * n + w);
    }
    uint32_t kept = 0;
    for (int i = 0; i < 4; ++i) {
      const int row = Patch<kColumns>::row_of(i);
      const int column = Patch<kColumns>::column_of(0, i);
      const uint32_t bits =
          __shfl_sync(kEveryLane, drawn, kOwnsKeys ? column / 4 * 16 + row : row / 4 * 8 + column);
      kept |= (bits >> (kOwnsKeys ? column : row) % 4 & 0x11111111U) << i;
    }
    return kept;
  }

  /// A bool mask is added too, as on the CPU, so it does not hide a NaN.
  __device__ float mask_at(int query, int key) const {
    const int64_t at = mask_offset + query * job.mask_query_step + key * job.mask_key_step;
    if (job.mask.dtype == kBool) return static_cast<const bool*>(job.mask.data)[at] ? 0 : -INFINITY;
    if (job.mask.dtype == kFloat32) return static_cast<const float*>(job.mask.data)[at];
    return converted<float>(static_cast<const Stored*>(job.mask.data)[at]);
  }
};

template <int kColumns>
__device__ __forceinline__ void drop(Patch<kColumns>& patch, uint32_t kept, float kept_factor) {
  patch.for_each([&](int n, int i) { patch.at[n][i] *= kept >> (4 * n + i) & 1 ? kept_factor : 0; });
}

/// Calls `body.operator()<Stored, kWidth, kPlain>()` with the narrowest instance that takes the job.
template <class Body>
void in_instance(const Attention& job, const Body& body) {
  const int64_t width = std::max(job.query.width, job.value.width);
  const bool plain = !job.mask.data && job.drop_below == 0;
  in_stored_below_double(job.query.array.dtype, [&]<class Stored>() {
    constexpr bool kHasPlain = sizeof(Stored) == 2;
    const auto at_width = [&]<int kWidth>() {
      plain ? body.template operator()<Stored, kWidth, kHasPlain>()
            : body.template operator()<Stored, kWidth, false>();
    };
    if constexpr (std::is_same_v<Stored, float>) {
      if (width <= 32) return at_width.template operator()<32>();
    }
    width <= 64 ? at_width.template operator()<64>() : at_width.template operator()<128>();
  });
}

}  // namespace tenon::cuda
