// Attention's forward pass, with an online softmax: each query keeps its largest score so far, and its sums
// are scaled down whenever a tile of keys raises that.

#include "attention_heads.h"
#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"
#include "core/src/random/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/cpu/attention_forward.cpp"
#include <hwy/foreach_target.h>

#include "attention_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// The state of the online softmax, from some query on.
struct Running {
  float* largest;
  float* total;
  Rows weighted_values;

  Running from(int64_t query) const { return {largest + query, total + query, weighted_values.from(query)}; }
};

HWY_INLINE void scale_row(float* row, int64_t width, float factor) {
  if (factor == 1) return;
  for (int64_t i = 0; i < width; i += kLanes) store(row + i, load(row + i) * Pack(factor));
}

// Replaces a panel's scores by their weights, and brings the state to the new maxima.
void weigh_panel(Rows scores, int64_t keys, int64_t queries, const Running& running, int64_t value_width) {
  float shrink[kPanel];
  for (int64_t lane = 0; lane < queries; lane += kLanes) {
    float* column = scores.data + lane;
    const Pack before = load(running.largest + lane);
    Pack even = before;
    Pack odd = load(column + (keys - 1) * kPanel);
    for (int64_t j = 0; j + 1 < keys; j += 2) {
      even = larger(load(column + j * kPanel), even);
      odd = larger(load(column + (j + 1) * kPanel), odd);
    }
    const Pack largest = larger(even, odd);
    const Pack shift = shift_for(largest);
    Pack total(0);
    for (int64_t j = 0; j < keys; ++j) {
      const Pack weight = softmax_weight(load(column + j * kPanel) - shift);
      store(column + j * kPanel, weight);
      total = total + weight;
    }
    const Pack factor = softmax_weight(before - shift);
    store(shrink + lane, select(before == Pack(-INFINITY), Pack(1), factor));
    store(running.largest + lane, largest);
    store(running.total + lane, fma(load(running.total + lane), factor, total));
  }
  for (int64_t i = 0; i < queries; ++i) scale_row(running.weighted_values[i], value_width, shrink[i]);
}

void attend_panel(const Head& head, Rows panel, Range queries, Rows key_rows, Rows value_rows, Range keys,
                  const Running& running) {
  HWY_ALIGN float tile[kKeyTile * kPanel];
  const Rows weights{tile, kPanel};
  score_panel(weights, head, key_rows, keys, panel, queries);
  weigh_panel(weights, keys.count, queries.count, running, head.value_width);
  if (head.dropout_p > 0) {
    HWY_ALIGN float factors[kKeyTile * kPanel];
    draw_dropout(factors, head, keys, queries.first);
    for (int64_t i = 0; i < keys.count * kPanel; i += kLanes) {
      store(tile + i, load(tile + i) * load(factors + i));
    }
  }
  multiply({running.weighted_values, weights, value_rows, queries.count, head.value_width, keys.count, true,
            true});
}

template <int kKeys>
HWY_INLINE void add_weighted(float* sums, const float* weights, Rows values, int64_t width) {
  Pack factors[kKeys];
  for (int j = 0; j < kKeys; ++j) factors[j] = Pack(weights[j]);
  for_each_pack(width, [&](auto at) HWY_ATTR {
    Pack sum = load(sums + at.index);
    HWY_UNROLL(4)
    for (int j = 0; j < kKeys; ++j) {
      fetch_ahead(values[j] + at.index, values.pitch);
      sum = fma(factors[j], at.load(values[j]), sum);
    }
    store(sums + at.index, sum);
  });
}

// The same step for one query, with the features along the lanes.
void attend_row(const Head& head, const float* row, int64_t query, Rows key_rows, Rows value_rows, Range keys,
                const Running& running) {
  HWY_ALIGN float scores[kKeyTile];
  score_row(scores, head, key_rows, keys, row, query);
  std::fill(scores + keys.count, scores + round_up(keys.count, kLanes), -INFINITY);

  Pack largest(*running.largest);
  for (int64_t j = 0; j < keys.count; j += kLanes) largest = larger(load(scores + j), largest);
  const float before = std::exchange(*running.largest, max_of_lanes(largest));
  const Pack shift = shift_for(Pack(*running.largest));
  Pack total(0);
  for (int64_t j = 0; j < keys.count; j += kLanes) {
    store(scores + j, softmax_weight(load(scores + j) - shift));
    total = total + load(scores + j);
  }
  const float shrink = hn::GetLane(softmax_weight(Pack(before) - shift).raw);
  *running.total = *running.total * shrink + sum_of_lanes(total);

  float* sums = running.weighted_values.data;
  const int64_t width = head.value_width;
  const int64_t fours = keys.count / 4 * 4;
  scale_row(sums, width, shrink);
  for (int64_t j = 0; j < fours; j += 4) add_weighted<4>(sums, scores + j, value_rows.from(j), width);
  for (int64_t j = fours; j < keys.count; ++j) add_weighted<1>(sums, scores + j, value_rows.from(j), width);
}

// Rows that are used once or twice are best read where they lie, and others from a block that fits the cache.
Rows tile_of(const StridedMatrix& matrix, Range keys, int64_t width, bool in_place, Rows block) {
  if (in_place && matrix.has_float_rows()) return matrix.rows().from(keys.first);
  read_block(block, matrix, keys, {0, width});
  return block;
}

}  // namespace

// Writes these queries' rows of `output` and `statistics`, as if there were no other keys.
void attend(const Head& head, Range queries, Range keys, Rows output, Rows statistics) {
  const int64_t padded = round_up(queries.count, kPanel);
  const int64_t width = head.width;
  const auto [query_rows, panels, key_block, value_block, sums, state] =
      scratch_blocks({{kPanel, pitch_for(width)},
                      {padded / kPanel * width, kPanel},
                      {kKeyTile, pitch_for(width)},
                      {kKeyTile, pitch_for(head.value_width)},
                      {queries.count, round_up(head.value_width, 16)},
                      {2, padded}});
  const Running running{state[0], state[1], sums};
  std::fill_n(running.largest, padded, -INFINITY);
  std::fill_n(running.total, padded, 0.0F);
  std::fill_n(sums.data, queries.count * sums.pitch, 0.0F);

  const bool by_rows = head.scores_by_rows;
  const int64_t step = by_rows ? 1 : kPanel;
  for (int64_t i = 0; i < queries.count; i += kPanel) {
    const Range panel = queries.part(i, kPanel);
    read_block(query_rows, head.query, panel, {0, width}, head.scale);
    if (!by_rows) turn_panel(panels.from(i / kPanel * width), query_rows, panel.count, width);
  }
  keys = head.visible(keys, queries);
  for (int64_t j = 0; j < keys.count; j += kKeyTile) {
    const Range tile = keys.part(j, kKeyTile);
    const Rows key_rows = tile_of(head.key, tile, width, by_rows, key_block);
    const Rows value_rows = tile_of(head.value, tile, head.value_width, by_rows, value_block);
    for (int64_t i = 0; i < queries.count; i += step) {
      const Range some = queries.part(i, step);
      const Range seen = head.visible(tile, some);
      if (seen.count == 0) continue;
      if (by_rows) {
        attend_row(head, query_rows[i], some.first, key_rows, value_rows, seen, running.from(i));
      } else {
        attend_panel(head, panels.from(i / kPanel * width), some, key_rows, value_rows, seen,
                     running.from(i));
      }
    }
  }

  for (int64_t i = 0; i < queries.count; ++i) {
    const float total = running.total[i];
    const Pack share(total == 0 ? 0 : 1 / total);
    const float* from = sums[i];
    float* to = output[queries.first + i];
    for_each_pack(head.value_width, [=](auto at) HWY_ATTR { at.store(to, load(from + at.index) * share); });
    statistics[queries.first + i][0] = total == 0 ? 0 : running.largest[i];
    statistics[queries.first + i][1] = total;
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(attend);

// Joins the results over several pieces of the keys into the first piece's.
void merge_pieces(const Tensor& outputs, const Tensor& statistics, int64_t pieces) {
  const int64_t rows = statistics.numel() / 2 / pieces;
  const int64_t width = outputs.size(-1);
  const Rows values{elements(outputs), width};
  const Rows states{elements(statistics), 2};
  parallel_for(0, rows, kTaskElements / (pieces * (width + 16)), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float largest = -INFINITY;
      for (int64_t at = row; at < pieces * rows; at += rows) {
        if (states[at][1] != 0) largest = std::max(largest, states[at][0]);
      }
      float total = 0;
      for (int64_t at = row; at < pieces * rows; at += rows) {
        if (states[at][1] != 0) total += states[at][1] *= std::exp(states[at][0] - largest);
      }
      float* merged = values[row];
      for (int64_t at = row; at < pieces * rows; at += rows) {
        const float share = total == 0 ? 0 : states[at][1] / total;
        for (int64_t i = 0; i < width; ++i) merged[i] = (at == row ? 0 : merged[i]) + share * values[at][i];
      }
      states[row][0] = total == 0 ? 0 : largest;
      states[row][1] = total;
    }
  });
}

void forward_kernel(op::TensorTriple& out, const Tensor& query, const Tensor& key, const Tensor& value,
                    const OptionalTensor& mask, double dropout_p, bool is_causal, double scale,
                    RandomStream stream, bool keep_unrounded) {
  const auto& [rounded, statistics, unrounded] = out;
  if (statistics.numel() == 0) return;
  Tensor output = keep_unrounded ? unrounded : rounded;
  if (output.dtype() != kFloat32)
    output = detail::allocate_strided(output.sizes(), output.strides(), kFloat32, kCPU);
  const Attention call{query, key, value, mask, dropout_p, is_causal, scale, stream};
  const int64_t heads = call.head_count();
  const int64_t queries = query.size(-2);
  const int64_t keys = call.seen_keys();
  // The keys are cut only where the queries give too few tasks.
  const int64_t blocks = ceil_div(queries, kQueryBlock);
  const int64_t query_pieces =
      std::clamp(ceil_div(kWantedTasks, heads), ceil_div(queries, kQueryBand), blocks);
  const int64_t key_pieces =
      std::min(ceil_div(kWantedTasks, heads * query_pieces), std::max<int64_t>(keys / (2 * kKeyTile), 1));

  const Tensor outputs = float_copies(output, key_pieces);
  const Tensor states = float_copies(statistics, key_pieces);
  const int64_t tasks = heads * query_pieces * key_pieces;
  const int64_t grain = call.grain(queries / query_pieces, keys / key_pieces);
  parallel_for(0, tasks, grain, [&](int64_t task, int64_t end) {
    for (; task < end; ++task) {
      const int64_t head = task / (query_pieces * key_pieces);
      const int64_t key_piece = task % key_pieces;
      // Under a causal mask the last queries take longest, so they start first.
      const int64_t query_piece = query_pieces - 1 - task / key_pieces % query_pieces;
      const int64_t matrix = key_piece * heads + head;
      HWY_DYNAMIC_DISPATCH(attend)(call.head(head), piece_of(queries, query_pieces, query_piece),
                                   piece_of(keys, key_pieces, key_piece), matrix_of(outputs, matrix).rows(),
                                   matrix_of(states, matrix).rows());
    }
  });
  if (key_pieces > 1) {
    merge_pieces(outputs, states, key_pieces);
    detail::copy_elements(output, outputs[0]);
    detail::copy_elements(statistics, states[0]);
  }
  if (!output.is_same(rounded)) detail::copy_elements(rounded, output);
}

}  // namespace

void add_attention_kernels() {
  op::attention.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  add_attention_backward_kernel();
}

}  // namespace tenon::cpu
#endif
