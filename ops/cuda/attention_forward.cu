// Attention's forward pass in the manner of FlashAttention-2 (Dao, 2023). A block owns 64 queries. Each keeps
// its largest score so far, and its sums are scaled down whenever a tile of keys raises that.

#include "attention_scores.cuh"

namespace tenon::cuda {
namespace {

template <class Stored, int kWidth>
__global__ void __launch_bounds__(kTileThreads, kWidth <= 64 ? 3 : 2)
    attend(const __grid_constant__ Attention job) {
  using Rows = Tile<Stored, kWidth>;
  TENON_SHARED(Stored, tiles, 4 * Rows::kElements);
  const auto tile = [&](int stage, int which) { return Rows{tiles + (2 * stage + which) * Rows::kElements}; };
  const Scores<Stored, false> scores{job};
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
  stream_tiles<Rows::kRows>(scores.begin(), scores.end(), start, [&](int first_key, int stage) {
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
    if (job.drop_below > 0) drop(weights, kept, 1);
    add_weighted_rows(sums, weights, tile(stage, 1));
  });

  float share[2];
  for (int half = 0; half < 2; ++half) {
    const float whole = sum_of_lanes<4>(total[half]);
    share[half] = whole == 0 ? 0 : job.kept_factor / whole;
    const int query = scores.first_row + sums.row_of(2 * half);
    if (query >= scores.queries || lane_number() % 4 != 0) continue;
    float* statistics = job.statistics + 2 * (scores.head * job.query.rows + query);
    statistics[0] = shift_for(largest[half]);
    statistics[1] = whole;
  }
  sums.for_each([&](int n, int i) { sums.at[n][i] *= share[i / 2]; });
  Head<float>(job.results[0], job.outputs[scores.head][2]).set(scores.first_row, sums);
}

}  // namespace

void launch_attention(const Attention& job) {
  in_instance(job, [&]<class Stored, int kWidth>() {
    launch(attend<Stored, kWidth>, Scores<Stored, false>::grid_of(job), job);
  });
}

}  // namespace tenon::cuda
