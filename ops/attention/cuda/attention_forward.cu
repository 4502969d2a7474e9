// Attention's forward pass in the manner of FlashAttention-2 (Dao, 2023). A block owns 64 queries. Each keeps
// its largest score so far, and its sums are scaled down whenever a tile of keys raises that.

#include "attention_scores.cuh"

namespace tenon::cuda {
namespace {

// As many as fit on a multiprocessor without a spill.
template <class Stored, int kWidth, bool kPlain>
constexpr int kResidentBlocks = kWidth * sizeof(Stored) > 128 ? 2 : (kPlain&& kHasWarpGroupProducts ? 4 : 3);

template <class Stored, int kWidth, bool kPlain>
__global__ void __launch_bounds__(kWarpGroup, kResidentBlocks<Stored, kWidth, kPlain>)
    attend(const __grid_constant__ Attention job) {
  using Rows = Tile<Stored, kWidth>;
  auto* const tiles = static_cast<Stored*>(dynamic_shared());
  const auto tile = [&](int stage, int which) { return Rows{tiles + (2 * stage + which) * Rows::kElements}; };
  const Scores<Stored, kPlain, false> scores{job};
  const Offsets at = job.inputs[scores.head];
  const OwnRows<Stored, kWidth> queries({job.query, at[1]}, scores.first_row);
  const Head<Stored> keys(job.key, at[2]);
  const Head<Stored> values(job.value, at[3]);

  Patch<kWidth> sums;
  float largest[] = {-INFINITY, -INFINITY};
  float total[] = {0, 0};  // of this lane's columns
  const auto start = [&](int first_key, int stage) {
    tile(stage, 0).start_loading(keys, first_key);
    tile(stage, 1).start_loading(values, first_key);
  };
  const int piece = static_cast<int>(blockIdx.y);
  const int begin = piece * job.piece_keys;
  stream_tiles<Rows::kRows>(
      begin, std::min(scores.end(), begin + job.piece_keys), start, [&](int first_key, int stage) {
        if (scores.are_hidden(first_key, Rows::kRows)) return;
        const uint32_t kept = scores.template kept_by_dropout<Rows::kRows>(first_key);
        auto weights = queries.dots_with(tile(stage, 0));
        scores.scale_and_mask(weights, first_key);

        const float before[] = {largest[0], largest[1]};
        weights.for_each([&](int n, int i) { largest[i / 2] = std::fmax(largest[i / 2], weights.at[n][i]); });
        float shift[2];
        float shrink[2];
        for (int half = 0; half < 2; ++half) {
          for (int distance = 1; distance < 4; distance *= 2)
            largest[half] = std::fmax(largest[half], __shfl_xor_sync(kEveryLane, largest[half], distance));
          shift[half] = shift_for(largest[half]);
          shrink[half] = fast_exp(before[half] - shift[half]);
          total[half] *= shrink[half];
        }
        sums.for_each([&](int n, int i) { sums.at[n][i] *= shrink[i / 2]; });
        weights.for_each([&](int n, int i) {
          weights.at[n][i] = fast_exp(weights.at[n][i] - shift[i / 2]);
          total[i / 2] += weights.at[n][i];
        });
        if (scores.drops()) drop(weights, kept, 1);
        add_weighted_rows(sums, weights, tile(stage, 1));
      });

  const int64_t earlier_pieces = piece * job.inputs.count * job.query.rows;
  float share[2];
  for (int half = 0; half < 2; ++half) {
    const float whole = sum_of_lanes<4>(total[half]);
    share[half] = whole == 0 ? 0 : job.kept_factor / whole;
    const int query = scores.first_row + sums.row_of(2 * half);
    if (query >= scores.queries || lane_number() % 4 != 0) continue;
    float* statistics = job.statistics + 2 * (earlier_pieces + scores.head * job.query.rows + query);
    statistics[0] = shift_for(largest[half]);
    statistics[1] = whole;
  }
  sums.for_each([&](int n, int i) { sums.at[n][i] *= share[i / 2]; });
  const Offsets to = job.outputs[scores.head];
  if (job.results[0].array.data)
    Head<float>(job.results[0], earlier_pieces * job.results[0].width + to[2]).set(scores.first_row, sums);
  if (job.results[1].array.data) Head<Stored>(job.results[1], to[3]).set(scores.first_row, sums);
}

// A block for each query, and a thread for each element of its output.
__global__ void merge_pieces(const __grid_constant__ AttentionPieces job) {
  const auto statistics_of = [&](int64_t piece) {
    return reinterpret_cast<const Items<float, 2>*>(
        job.piece_statistics)[piece * job.queries.count + blockIdx.x];
  };
  // A piece that the query cannot see has a total of 0, and its largest score means nothing.
  float largest = -INFINITY;
  for (int64_t piece = threadIdx.x; piece < job.pieces; piece += blockDim.x) {
    const auto [own_largest, own_total] = statistics_of(piece).at;
    if (own_total != 0) largest = std::fmax(largest, own_largest);
  }
  const float shift = shift_for(block_reduce(largest, [](float a, float b) { return std::fmax(a, b); }));
  if (threadIdx.x >= job.width) return;
  float total = 0;
  float sum = 0;
  for (int64_t piece = 0; piece < job.pieces; ++piece) {
    const auto [own_largest, own_total] = statistics_of(piece).at;
    const float weight = own_total == 0 ? 0 : own_total * fast_exp(own_largest - shift);
    total += weight;
    sum += weight * job.piece_outputs[(piece * job.queries.count + blockIdx.x) * job.width + threadIdx.x];
  }
  const int64_t offset = job.queries[blockIdx.x][1] + threadIdx.x;
  const float output = total == 0 ? 0 : sum / total;
  store(job.output, offset, output);
  if (job.unrounded_output) job.unrounded_output[offset] = output;
  if (threadIdx.x == 0) reinterpret_cast<Items<float, 2>*>(job.statistics)[blockIdx.x] = {{shift, total}};
}

}  // namespace

void launch_attention(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth, bool kPlain>() {
    launch(attend<Stored, kWidth, kPlain>,
           Scores<Stored, kPlain, false>::grid_of(job, Tile<Stored, kWidth>::kBytesOfFour), job);
  });
}

void launch_attention_merge(const AttentionPieces& job) {
  launch(merge_pieces, {job.queries.count, power_of_two(job.width, kWarp, Attention::kWidestHead)}, job);
}

}  // namespace tenon::cuda
