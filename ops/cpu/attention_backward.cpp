// Attention's backward pass. It finds each tile's weights again from the statistics, and gets all three
// gradients from that one visit.
//
// A tile adds to its queries' gradient and to its keys', so two tasks that run together may share neither.
// Where the heads alone are too few, each is cut into a grid of cells that runs in rounds, one wrapped
// anti-diagonal at a time. The order of the additions then follows from the shape, with no atomics.

#include "attention_heads.h"
#include "philox.h"
#include "simd.h"
#include "strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention_backward.cpp"
#include <hwy/foreach_target.h>

#include "attention_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

// Writes `factor` times a block over `to`, or adds it.
void write_block(Rows to, Rows from, int64_t rows, int64_t width, float factor, bool overwrite) {
  for (int64_t r = 0; r < rows; ++r) {
    float* row = to[r];
    const float* values = from[r];
    for_each_pack(width, [=](auto at) HWY_ATTR {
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

// The gradients that flow through one cell of one head. A block of queries meets a tile of keys at a time.
class Cell {
 public:
  Cell(const Head& head, const HeadGradients& gradients) : head_(head), gradients_(gradients) {
    const int64_t pitch = pitch_for(head.width);
    const int64_t value_pitch = pitch_for(head.value_width);
    std::tie(keys_, d_keys_, values_, d_values_, queries_, d_queries_, grads_, outputs_, panel_, weights_,
             d_scores_) = std::tuple_cat(scratch_blocks({{kKeyTile, pitch},
                                                         {kKeyTile, pitch},
                                                         {kKeyTile, value_pitch},
                                                         {kKeyTile, value_pitch},
                                                         {kQueryBlock, pitch},
                                                         {kPanel, pitch},
                                                         {kQueryBlock, value_pitch},
                                                         {kPanel, value_pitch},
                                                         {std::max(head.width, head.value_width), kPanel},
                                                         {kKeyTile, pitch_for(kQueryBlock)},
                                                         {kKeyTile, pitch_for(kQueryBlock)}}));
  }

  // `first` says that the gradients of these queries and keys hold nothing yet.
  void run(Span queries, Span keys, bool first) const {
    const Span seen = head_.visible(keys, queries);
    if (first) {
      // The first tile writes over the gradient of each query that sees it.
      const int64_t blind = seen.count == 0 ? queries.count : head_.causal ? keys.first - queries.first : 0;
      clear(gradients_.query, {queries.first, blind}, head_.width);
      clear(gradients_.key, keys.part(seen.count, keys.count), head_.width);
      clear(gradients_.value, keys.part(seen.count, keys.count), head_.value_width);
    }
    for (int64_t j = 0; j < seen.count; j += kKeyTile) {
      const Span tile = seen.part(j, kKeyTile);
      read_block(keys_, head_.key, tile, {0, head_.width});
      read_block(values_, head_.value, tile, {0, head_.value_width});
      int64_t begun = 0;  // the keys whose sums have been started
      for (int64_t i = 0; i < queries.count; i += kQueryBlock) {
        const Span block = queries.part(i, kQueryBlock);
        const Span visible = head_.visible(tile, block);
        if (visible.count == 0) continue;
        read_block(queries_, head_.query, block, {0, head_.width}, head_.scale);
        read_block(grads_, gradients_.grad, block, {0, head_.value_width});
        for (int64_t at = 0; at < block.count; at += kPanel) {
          differentiate_panel(at, block.part(at, kPanel), tile, first && j == 0);
        }
        add_to_keys(block, visible, std::exchange(begun, visible.count));
      }
      write_block(gradients_.key.from(tile.first), d_keys_, tile.count, head_.width, 1, first);
      write_block(gradients_.value.from(tile.first), d_values_, tile.count, head_.value_width, 1, first);
    }
  }

 private:
  static void clear(Rows rows, Span which, int64_t width) {
    for (int64_t r = which.first; r < which.end(); ++r) std::fill_n(rows[r], width, 0.0F);
  }

  // Fills a panel's columns of `weights_` and `d_scores_`, and adds to its queries' gradient.
  void differentiate_panel(int64_t at, Span queries, Span tile, bool first) const {
    const Span keys = head_.visible(tile, queries);
    const Rows weights = weights_.from(0, at);
    const Rows d_scores = d_scores_.from(0, at);
    turn_panel(panel_, queries_.from(at), queries.count, head_.width);
    score_panel(weights, head_, keys_, keys, panel_, queries);
    turn_panel(panel_, grads_.from(at), queries.count, head_.value_width);
    multiply({d_scores, values_, panel_, keys.count, queries.count, head_.value_width});
    differentiate_softmax(weights, d_scores, grads_.from(at), queries, keys);
    if (gradients_.mask.data != nullptr) add_to_mask(d_scores, queries, keys);
    multiply({d_queries_, d_scores, keys_, queries.count, head_.width, keys.count, true});
    write_block(gradients_.query.from(queries.first), d_queries_, queries.count, head_.width, head_.scale,
                first);
  }

  // From the scores and the kept weights' gradients, to the kept weights and the scores' gradients.
  void differentiate_softmax(Rows weights, Rows d_scores, Rows grads, Span queries, Span keys) const {
    float shifts[kPanel] = {};
    float shares[kPanel] = {};
    float means[kPanel] = {};
    read_block(outputs_, gradients_.output, queries, {0, head_.value_width});
    for (int64_t i = 0; i < queries.count; ++i) {
      const float* statistics = gradients_.statistics[queries.first + i];
      shifts[i] = statistics[0];
      shares[i] = statistics[1] == 0 ? 0 : 1 / statistics[1];
      means[i] = mean_weight_gradient(outputs_[i], grads[i], head_.value_width);
    }
    HWY_ALIGN float factors[kKeyTile * kPanel];
    const bool drops = head_.dropout_p > 0;
    if (drops) draw_dropout(factors, head_, keys, queries.first);
    for (int64_t lane = 0; lane < queries.count; lane += kLanes) {
      const Pack shift = load(shifts + lane);
      const Pack share = load(shares + lane);
      const Pack mean = load(means + lane);
      for (int64_t j = 0; j < keys.count; ++j) {
        const Pack weight = softmax_weight(load(weights[j] + lane) - shift) * share;
        const Pack d_kept = load(d_scores[j] + lane);
        const Pack factor = drops ? load(factors + j * kPanel + lane) : Pack(1);
        store(weights[j] + lane, drops ? weight * factor : weight);
        store(d_scores[j] + lane, weight * ((drops ? d_kept * factor : d_kept) - mean));
      }
    }
  }

  void add_to_mask(Rows d_scores, Span queries, Span keys) const {
    for (int64_t i = 0; i < queries.count; ++i) {
      float* row = gradients_.mask[queries.first + i] + keys.first;
      for (int64_t j = 0; j < keys.count; ++j) row[j] += d_scores[j][i];
    }
  }

  // Adds a block's share to the sums of the keys and the values, of which the first `begun` hold something.
  void add_to_keys(Span block, Span keys, int64_t begun) const {
    // Under a causal mask, each panel's worth of keys on the diagonal skips one more panel of queries.
    const int64_t diagonal = head_.causal ? block.first - keys.first : keys.count;
    for (int64_t j = 0, rows = 0; j < keys.count; j += rows) {
      const int64_t end = j >= diagonal ? j + kPanel : j < begun ? std::min(begun, diagonal) : diagonal;
      rows = std::min(end, keys.count) - j;
      const int64_t skipped = std::max<int64_t>(j - diagonal, 0);
      const int64_t depth = block.count - skipped;
      multiply({d_values_.from(j), weights_.from(j, skipped), grads_.from(skipped), rows, head_.value_width,
                depth, false, j < begun});
      multiply({d_keys_.from(j), d_scores_.from(j, skipped), queries_.from(skipped), rows, head_.width, depth,
                false, j < begun});
    }
  }

  const Head& head_;
  const HeadGradients& gradients_;
  Rows keys_, d_keys_, values_, d_values_;     // of the tile
  Rows queries_, grads_, weights_, d_scores_;  // of the block
  Rows d_queries_, outputs_, panel_;           // of the panel
};

}  // namespace

void differentiate_cell(const Head& head, const HeadGradients& gradients, Span queries, Span keys,
                        bool first) {
  Cell(head, gradients).run(queries, keys, first);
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
        Span own_keys = piece_of(keys, key_pieces, cell % key_pieces);
        if (own_keys.end() == keys) own_keys.count = key.size(-2) - own_keys.first;
        const Span own_queries = piece_of(queries, query_pieces, (round + cells - cell) % query_pieces);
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
