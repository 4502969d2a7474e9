// The steps on one tile of scores that attention's forward and backward share.
//
// A tile is held as [key][query], with a panel of queries along the SIMD lanes. So a query's maximum and sum
// need no work across lanes, and the keys are a product's left factor just as they lie.

#if defined(TENON_ATTENTION_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ATTENTION_TILES_INL_H
#undef TENON_ATTENTION_TILES_INL_H
#else
#define TENON_ATTENTION_TILES_INL_H
#endif

#include "ops/creation/ops.h"
#include "ops/toolkit/cpu/softmax_weight-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

/// The queries that are scored together. A causal mask is skipped in steps of this size.
inline constexpr int64_t kPanel = kLanes > 8 ? 2 * kLanes : 16;

/// A head's rows may lie a page apart, where the CPU does not fetch ahead by itself.
HWY_INLINE void fetch_ahead(const float* row, int64_t pitch) { __builtin_prefetch(row + 8 * pitch); }

/// Copies a block as floats times `factor`, and fills each row's last pack with zeros.
HWY_NOINLINE inline void read_block(Rows to, const StridedMatrix& from, Range rows, Range columns,
                                    float factor = 1) {
  if (columns.count == 0) return;
  if (from.dtype == kBFloat16 && from.column_step == 1) {
    const auto* source = reinterpret_cast<const BFloat16*>(from.at(rows.first, columns.first));
    for (int64_t r = 0; r < rows.count; ++r, source += from.row_step) {
      for_each_pack(columns.count, [=, row = to[r], ahead = source + 16 * from.row_step](auto at) HWY_ATTR {
        __builtin_prefetch(ahead + at.index);
        store(row + at.index, at.load(source) * Pack(factor));
      });
    }
    return;
  }
  const bool direct = from.has_float_rows();
  const detail::ConvertRun convert = direct ? nullptr : detail::converter(kFloat32, from.dtype);
  const char* source = from.at(rows.first, columns.first);
  const int64_t step = from.row_step * element_size(from.dtype);
  const int64_t pitch = direct ? from.row_step : 0;
  for (int64_t r = 0; r < rows.count; ++r, source += step) {
    float* row = to[r];
    if (!direct) convert(row, 1, source, from.column_step, columns.count);
    const float* floats = direct ? reinterpret_cast<const float*>(source) : row;
    for_each_pack(columns.count, [=](auto at) HWY_ATTR {
      fetch_ahead(floats + at.index, pitch);
      store(row + at.index, at.load(floats) * Pack(factor));
    });
  }
}

/// Turns up to kPanel rows into a panel [width][kPanel], with zeros for the missing ones.
inline void turn_panel(Rows panel, Rows rows, int64_t count, int64_t width) {
  if (count < kPanel) std::fill_n(panel.data, width * kPanel, 0.0F);
  detail::transpose_block(panel.data, kPanel, rows.data, rows.pitch, count, width);
}

/// What the mask adds to the scores, as [query][key].
HWY_NOINLINE inline void read_mask(Rows to, const StridedMatrix& mask, Range queries, Range keys) {
  if (mask.dtype != kBool) return read_block(to, mask, queries, keys);
  constexpr auto kMinusInfinity = std::bit_cast<uint32_t>(-INFINITY);
  for (int64_t r = 0; r < queries.count; ++r) {
    const char* HWY_RESTRICT allowed = mask.at(queries.first + r, keys.first);
    float* HWY_RESTRICT row = to[r];
    const auto convert = [&](int64_t step) HWY_ATTR {
      for (int64_t j = 0; j < keys.count; ++j) {
        row[j] = std::bit_cast<float>(allowed[j * step] != 0 ? 0 : kMinusInfinity);
      }
    };
    // A step that the compiler knows lets it vectorise.
    mask.column_step == 1 ? convert(1) : convert(mask.column_step);
  }
}

/// The masked scores of a panel of queries, which come turned and scaled, against a tile of keys.
HWY_NOINLINE inline void score_panel(Rows scores, const Head& head, Rows key_rows, Range keys, Rows panel,
                                     Range queries) {
  if (head.mask.data != nullptr) {
    HWY_ALIGN float added[kPanel * kKeyTile];
    if (head.mask.row_step == 0) {
      read_mask({added, kKeyTile}, head.mask, {0, 1}, keys);
      for (int64_t j = 0; j < keys.count; ++j) {
        for (int64_t lane = 0; lane < kPanel; lane += kLanes) store(scores[j] + lane, Pack(added[j]));
      }
    } else {
      read_mask({added, kKeyTile}, head.mask, queries, keys);
      detail::transpose_block(scores.data, scores.pitch, added, kKeyTile, queries.count, keys.count);
    }
  }
  multiply(
      {scores, key_rows, panel, keys.count, queries.count, head.width, false, head.mask.data != nullptr});
  if (!head.causal) return;
  for (int64_t j = std::max<int64_t>(queries.first + 1 - keys.first, 0); j < keys.count; ++j) {
    const int64_t too_early = keys.first + j - queries.first;
    for (int64_t lane = 0; lane < too_early; lane += kLanes) {
      const Mask hidden = hn::FirstN(Floats(), std::min(too_early - lane, kLanes));
      store(scores[j] + lane, select(hidden, Pack(-INFINITY), load(scores[j] + lane)));
    }
  }
}

template <int kKeys>
HWY_INLINE void add_dots(float* scores, const float* query, Rows keys, int64_t width) {
  Pack sums[kKeys];
  for (Pack& sum : sums) sum = Pack(0);
  for_each_pack(width, [&](auto at) HWY_ATTR {
    HWY_UNROLL(4)
    for (int j = 0; j < kKeys; ++j) {
      fetch_ahead(keys[j] + at.index, keys.pitch);
      sums[j] = fma(load(query + at.index), at.load(keys[j]), sums[j]);
    }
  });
  HWY_UNROLL(4)
  for (int j = 0; j < kKeys; ++j) scores[j] += sum_of_lanes(sums[j]);
}

/// The masked scores of one scaled query against the keys that it may see, with the features along the lanes.
inline void score_row(float* scores, const Head& head, Rows key_rows, Range keys, const float* row,
                      int64_t query) {
  if (head.mask.data != nullptr) {
    read_mask({scores, 0}, head.mask, {query, 1}, keys);
  } else {
    std::fill_n(scores, keys.count, 0.0F);
  }
  const int64_t fours = keys.count / 4 * 4;
  for (int64_t j = 0; j < fours; j += 4) add_dots<4>(scores + j, row, key_rows.from(j), head.width);
  for (int64_t j = fours; j < keys.count; ++j) add_dots<1>(scores + j, row, key_rows.from(j), head.width);
}

/// What dropout multiplies a panel's weights by, as [key][kPanel]: the reference's draws, from the same bits.
HWY_NOINLINE inline void draw_dropout(float* factors, const Head& head, Range keys, int64_t first_query) {
  constexpr int64_t kBlocks = kPanel / op::kDrawsPerBlock;
  uint64_t blocks[kKeyTile * kBlocks];
  for (int64_t i = 0; i < keys.count * kBlocks; ++i) {
    blocks[i] =
        (keys.first + i / kBlocks) * head.blocks_per_key + first_query / op::kDrawsPerBlock + i % kBlocks;
  }
  // A draw is the top 24 bits of a word, as a fraction.
  const auto threshold = static_cast<int32_t>(std::ceil(static_cast<float>(head.dropout_p) * 0x1p24F));
  const auto kept = std::bit_cast<uint32_t>(static_cast<float>(op::dropout_scale(head.dropout_p)));
  const RandomStream stream = head.stream;
  for (int64_t i = 0; i < keys.count * kBlocks; ++i) {
    const std::array<uint32_t, 4> words = detail::philox(stream, blocks[i]);
    for (int w = 0; w < 4; ++w) {
      factors[4 * i + w] = std::bit_cast<float>(static_cast<int32_t>(words[w] >> 8) >= threshold ? kept : 0);
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
