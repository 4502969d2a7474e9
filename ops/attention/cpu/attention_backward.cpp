// Attention's backward pass. It finds each tile's weights again from the statistics, and gets all three
// gradients from that one visit.
//
// A tile adds to its queries' gradient and to its keys', so two tasks that run together may share neither.
// Where the heads alone are too few, each is cut into a grid of cells that runs in rounds, one wrapped
// anti-diagonal at a time. The order of the additions then follows from the shape, with no atomics.

#include "attention_heads.h"
#include "core/src/cpu/simd.h"
#include "core/src/cpu/strided_copy.h"
#include "core/src/random/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/attention/cpu/attention_backward.cpp"
#include <hwy/foreach_target.h>

#include "attention_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Writes `factor` times a block over those rows of `to`, or adds it.
void write_block(Rows to, Rows from, Range rows, int64_t width, float factor, bool overwrite) {
  for (int64_t r = 0; r < rows.count; ++r) {
    float* row = to[rows.first + r];
    const float* values = from[r];
    for_each_pack(width, [=](auto at) HWY_ATTR {
      fetch_ahead(row + at.index, to.pitch);
      at.store(row, fma(load(values + at.index), Pack(factor), overwrite ? Pack(0) : at.load(row)));
    });
  }
}

// The sum over all keys of a weight times its gradient, which is the output's product with its own gradient.
HWY_INLINE float mean_weight_gradient(const float* output, const float* grad, int64_t width) {
  Pack sum(0);
  for (int64_t i = 0; i < width; i += kLanes) sum = fma(load(output + i), load(grad + i), sum);
  return sum_of_lanes(sum);
}

void clear(Rows rows, Range which, int64_t width) {
  for (int64_t r = which.first; r < which.end(); ++r) std::fill_n(rows[r], width, 0.0F);
}

// Up to kQueryBand queries of one head, held in working memory while the tiles of keys pass by.
class Band {
 public:
  Band(const Head& head, const HeadGradients& gradients, Range span)
      : head_(head), gradients_(gradients), span_(span) {
    const int64_t padded = round_up(span.count, kPanel);
    const int64_t pitch = pitch_for(head.width);
    const int64_t value_pitch = pitch_for(head.value_width);
    std::tie(queries_, d_queries_, grads_, query_panels_, grad_panels_, softmax_, keys_, d_keys_, values_,
             d_values_, weights_, d_scores_) =
        std::tuple_cat(scratch_blocks({{padded, pitch},
                                       {padded, pitch},
                                       {padded, value_pitch},
                                       {padded / kPanel * head.width, kPanel},
                                       {padded / kPanel * head.value_width, kPanel},
                                       {3, padded},
                                       {kKeyTile, pitch},
                                       {kKeyTile, pitch},
                                       {kKeyTile, value_pitch},
                                       {kKeyTile, value_pitch},
                                       {kKeyTile, pitch_for(kQueryBlock)},
                                       {kKeyTile, pitch_for(kQueryBlock)}}));
    std::fill_n(softmax_.data, 3 * padded, 0.0F);
    for (int64_t at = 0; at < span.count; at += kPanel) read_panel(at);
  }

  // Adds to the gradients, or writes over those of the queries or the keys if they are `blank` so far.
  void meet(Range keys, bool blank_queries, bool blank_keys) const {
    std::fill_n(d_queries_.data, span_.count * d_queries_.pitch, 0.0F);
    for (int64_t j = 0; j < keys.count; j += kKeyTile) {
      const Range tile = keys.part(j, kKeyTile);
      read_block(keys_, head_.key, tile, {0, head_.width});
      read_block(values_, head_.value, tile, {0, head_.value_width});
      int64_t begun = 0;  // the keys whose sums have been started
      for (int64_t at = 0; at < span_.count; at += kQueryBlock) {
        const Range block = span_.part(at, kQueryBlock);
        const Range visible = head_.visible(tile, block);
        if (visible.count == 0) continue;
        for (int64_t i = 0; i < block.count; i += kPanel) differentiate_panel(at + i, tile);
        add_to_keys(block, visible, std::exchange(begun, visible.count));
      }
      write_block(gradients_.key, d_keys_, tile, head_.width, 1, blank_keys);
      write_block(gradients_.value, d_values_, tile, head_.value_width, 1, blank_keys);
    }
    write_block(gradients_.query, d_queries_, span_, head_.width, head_.scale, blank_queries);
  }

 private:
  // The rows of `softmax_`. A query's weights are exp(score - shift) * share.
  static constexpr int kShift = 0;
  static constexpr int kShare = 1;
  static constexpr int kMeanGradient = 2;

  Rows query_panel(int64_t at) const { return query_panels_.from(at / kPanel * head_.width); }
  Rows grad_panel(int64_t at) const { return grad_panels_.from(at / kPanel * head_.value_width); }

  void read_panel(int64_t at) const {
    const Range queries = span_.part(at, kPanel);
    const Rows outputs = values_;  // which no tile has filled yet
    read_block(queries_.from(at), head_.query, queries, {0, head_.width}, head_.scale);
    read_block(grads_.from(at), gradients_.grad, queries, {0, head_.value_width});
    read_block(outputs, gradients_.output, queries, {0, head_.value_width});
    turn_panel(query_panel(at), queries_.from(at), queries.count, head_.width);
    turn_panel(grad_panel(at), grads_.from(at), queries.count, head_.value_width);
    for (int64_t i = 0; i < queries.count; ++i) {
      const float* statistics = gradients_.statistics[queries.first + i];
      softmax_[kShift][at + i] = statistics[0];
      softmax_[kShare][at + i] = statistics[1] == 0 ? 0 : 1 / statistics[1];
      softmax_[kMeanGradient][at + i] = mean_weight_gradient(outputs[i], grads_[at + i], head_.value_width);
    }
  }

  // Does the work of score_panel with the sums of the forward pass. See Head::scores_by_rows.
  void score_rows(Rows scores, Range keys, int64_t at) const {
    for (int64_t j = 0; j < keys.count; ++j) std::fill_n(scores[j], kPanel, -INFINITY);
    for (int64_t i = 0; at + i < span_.count; ++i) {
      HWY_ALIGN float row[kKeyTile];
      const int64_t query = span_.first + at + i;
      const Range seen = head_.visible(keys, {query, 1});
      score_row(row, head_, keys_, seen, queries_[at + i], query);
      for (int64_t j = 0; j < seen.count; ++j) scores[j][i] = row[j];
    }
  }

  // Fills a panel's columns of `weights_` and `d_scores_`, and adds to its queries' gradient.
  void differentiate_panel(int64_t at, Range tile) const {
    const Range queries = span_.part(at, kPanel);
    const Range keys = head_.visible(tile, queries);
    const Rows weights = weights_.from(0, at % kQueryBlock);
    const Rows d_scores = d_scores_.from(0, at % kQueryBlock);
    if (head_.scores_by_rows) {
      score_rows(weights, keys, at);
    } else {
      score_panel(weights, head_, keys_, keys, query_panel(at), queries);
    }
    multiply({d_scores, values_, grad_panel(at), keys.count, queries.count, head_.value_width});
    differentiate_softmax(weights, d_scores, softmax_.from(0, at), queries, keys);
    if (gradients_.mask.data != nullptr) add_to_mask(d_scores, queries, keys);
    multiply({d_queries_.from(at), d_scores, keys_, queries.count, head_.width, keys.count, true, true});
  }

  // From the scores and the kept weights' gradients, to the kept weights and the scores' gradients.
  void differentiate_softmax(Rows weights, Rows d_scores, Rows softmax, Range queries, Range keys) const {
    HWY_ALIGN float factors[kKeyTile * kPanel];
    const bool drops = head_.dropout_p > 0;
    if (drops) draw_dropout(factors, head_, keys, queries.first);
    for (int64_t lane = 0; lane < queries.count; lane += kLanes) {
      const Pack shift = load(softmax[kShift] + lane);
      const Pack share = load(softmax[kShare] + lane);
      const Pack mean = load(softmax[kMeanGradient] + lane);
      for (int64_t j = 0; j < keys.count; ++j) {
        const Pack weight = softmax_weight(load(weights[j] + lane) - shift) * share;
        const Pack d_kept = load(d_scores[j] + lane);
        const Pack factor = drops ? load(factors + j * kPanel + lane) : Pack(1);
        store(weights[j] + lane, drops ? weight * factor : weight);
        store(d_scores[j] + lane, weight * ((drops ? d_kept * factor : d_kept) - mean));
      }
    }
  }

  void add_to_mask(Rows d_scores, Range queries, Range keys) const {
    for (int64_t i = 0; i < queries.count; ++i) {
      float* row = gradients_.mask[queries.first + i] + keys.first;
      for (int64_t j = 0; j < keys.count; ++j) row[j] += d_scores[j][i];
    }
  }

  // Adds a block's share to the sums of the keys and the values, of which the first `begun` hold something.
  void add_to_keys(Range block, Range keys, int64_t begun) const {
    const int64_t at = block.first - span_.first;
    // Under a causal mask, each panel's worth of keys on the diagonal skips one more panel of queries.
    const int64_t diagonal = head_.causal ? block.first - keys.first : keys.count;
    for (int64_t j = 0, rows = 0; j < keys.count; j += rows) {
      const int64_t end = j >= diagonal ? j + kPanel : j < begun ? std::min(begun, diagonal) : diagonal;
      rows = std::min(end, keys.count) - j;
      const int64_t skipped = std::max<int64_t>(j - diagonal, 0);
      const int64_t depth = block.count - skipped;
      multiply({d_values_.from(j), weights_.from(j, skipped), grads_.from(at + skipped), rows,
                head_.value_width, depth, false, j < begun});
      multiply({d_keys_.from(j), d_scores_.from(j, skipped), queries_.from(at + skipped), rows, head_.width,
                depth, false, j < begun});
    }
  }

  const Head& head_;
  const HeadGradients& gradients_;
  Range span_;
  Rows queries_, d_queries_, grads_, query_panels_, grad_panels_, softmax_;
  Rows keys_, d_keys_, values_, d_values_;  // of a tile
  Rows weights_, d_scores_;                 // of that tile and one block of the queries
};

}  // namespace

// `blank` says that the gradients of the cell's queries and keys hold nothing yet.
void differentiate_cell(const Head& head, const HeadGradients& gradients, Range queries, Range keys,
                        bool blank) {
  if (blank) {
    const Range unseen = keys.part(head.visible(keys, queries).count, keys.count);
    clear(gradients.key, unseen, head.width);
    clear(gradients.value, unseen, head.value_width);
  }
  // The last band goes first, since it sees every key that the others do.
  const int64_t last = (queries.count - 1) / kQueryBand * kQueryBand;
  for (int64_t at = last; at >= 0; at -= kQueryBand) {
    const Range band = queries.part(at, kQueryBand);
    if (const Range seen = head.visible(keys, band); seen.count > 0) {
      Band(head, gradients, band).meet(seen, blank, blank && at == last);
    } else if (blank) {
      clear(gradients.query, band, head.width);
    }
  }
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(differentiate_cell);

// The pieces of one side of the grid. As powers of two, the shorter side's divide the longer's.
int64_t pieces_for(int64_t length, int64_t wanted) {
  const auto blocks = static_cast<uint64_t>(std::max<int64_t>(length / kQueryBlock, 1));
  return static_cast<int64_t>(std::min(std::bit_ceil(static_cast<uint64_t>(wanted)), std::bit_floor(blocks)));
}

void backward_kernel(std::vector<Tensor>& out, const Tensor& grad, const Tensor& query, const Tensor& key,
                     const Tensor& value, const OptionalTensor& mask, const Tensor& output,
                     const Tensor& statistics, double dropout_p, bool is_causal, double scale,
                     RandomStream stream, bool for_mask) {
  if (grad.numel() == 0 || key.size(-2) == 0) {
    for (const Tensor& gradient : out) detail::fill_elements(gradient, 0);
    return;
  }
  const Attention call{query, key, value, mask, dropout_p, is_causal, scale, stream};
  const Tensor states = contiguous(statistics);
  const int64_t heads = call.head_count();
  const int64_t queries = query.size(-2);
  const int64_t keys = call.seen_keys();
  // A causal mask empties half of each round's cells.
  const int64_t wanted = heads >= kWantedTasks ? 1 : ceil_div(kWantedTasks, heads) * (is_causal ? 2 : 1);
  const int64_t query_pieces = pieces_for(queries, wanted);
  const int64_t key_pieces = pieces_for(keys, wanted);
  // A side with fewer pieces than a round has cells gets copies of its gradient, which are summed at the end.
  const int64_t cells = std::max(query_pieces, key_pieces);
  std::vector<Tensor> sums = {float_copies(out[0], cells / query_pieces),
                              float_copies(out[1], cells / key_pieces),
                              float_copies(out[2], cells / key_pieces)};
  // A mask with one row is summed over the queries, as the keys are. One with one column shifts all of a
  // query's scores alike, so its gradient stays 0.
  const int64_t mask_copies = for_mask && mask.size(-2) == 1 ? cells / key_pieces : 1;
  if (for_mask) detail::fill_elements(sums.emplace_back(float_copies(out[3], mask_copies)), 0);
  const Tensor mask_sums = for_mask && mask.size(-1) > 1 ? sums[3] : Tensor();

  const int64_t grain = call.grain(queries / query_pieces, keys / key_pieces) / 2;
  for (int64_t round = 0; round < std::min(query_pieces, key_pieces); ++round) {
    parallel_for(0, heads * cells, grain, [&](int64_t task, int64_t end) {
      for (; task < end; ++task) {
        const int64_t head = task / cells;
        const int64_t cell = task % cells;
        const int64_t query_copy = cell / query_pieces * heads + head;
        const int64_t key_copy = cell / key_pieces * heads + head;
        const HeadGradients gradients{.grad = matrix_of(grad, head),
                                      .output = matrix_of(output, head),
                                      .statistics = matrix_of(states, head).rows(),
                                      .query = matrix_of(sums[0], query_copy).rows(),
                                      .key = matrix_of(sums[1], key_copy).rows(),
                                      .value = matrix_of(sums[2], key_copy).rows(),
                                      .mask = matrix_of(mask_sums, mask_copies > 1 ? key_copy : head).rows()};
        Range own_keys = piece_of(keys, key_pieces, cell % key_pieces);
        if (own_keys.end() == keys) own_keys.count = key.size(-2) - own_keys.first;
        const Range own_queries = piece_of(queries, query_pieces, (round + cells - cell) % query_pieces);
        HWY_DYNAMIC_DISPATCH(differentiate_cell)(call.head(head), gradients, own_queries, own_keys,
                                                 round == 0);
      }
    });
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (sums[i].is_same(out[i])) continue;
    detail::copy_elements(out[i], sums[i].size(0) == 1 ? sums[i][0] : sums[i].sum(0));
  }
}

}  // namespace

void add_attention_backward_kernel() {
  op::attention_backward.add_kernel(kCPU, kComputedInFloat32, backward_kernel);
}

}  // namespace tenon::cpu
#endif
