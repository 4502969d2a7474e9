// Attention's backward pass. It finds the weights P again from the forward's statistics, and with dP = dO V'
// the scores' gradient dS = P (dP - delta). Then dQ = dS K, dK = dS' Q and dV = P' dO.
//
// A block that owns queries makes dQ, and one that owns keys dK and dV, so no two blocks add to one gradient.
#pragma once

#include "attention_scores.cuh"

namespace tenon::cuda {

enum class Gradients : uint8_t { Query, Key, Value, KeyAndValue };

// As many as fit on a multiprocessor without a spill.
template <int kWidth, bool kPlain, Gradients kWanted>
constexpr int kResidentBlocks =
    kWidth == 64 && kPlain && kHasWarpGroupProducts && kWanted == Gradients::Query ? 3 : 2;

template <class Stored, int kWidth, bool kPlain, Gradients kWanted>
static __global__ void __launch_bounds__(kWarpGroup, kResidentBlocks<kWidth, kPlain, kWanted>)
    differentiate(const __grid_constant__ Attention job) {
  constexpr bool kOwnsKeys = kWanted != Gradients::Query;
  constexpr bool kThroughScores = kWanted != Gradients::Value;
  constexpr bool kForValues = kWanted == Gradients::Value || kWanted == Gradients::KeyAndValue;
  using Rows = Tile<Stored, kWidth>;
  auto* const tiles = static_cast<Stored*>(dynamic_shared());
  auto* const streamed_terms = reinterpret_cast<QueryTerms*>(tiles + 4 * Rows::kElements);
  const auto tile = [&](int stage, int which) { return Rows{tiles + (2 * stage + which) * Rows::kElements}; };
  const Scores<Stored, kPlain, kOwnsKeys> scores{job};
  const Offsets at = job.inputs[scores.head];
  const int64_t earlier_queries = scores.head * job.query.rows;
  const Head<Stored> queries(job.query, at[1]);
  const Head<Stored> keys(job.key, at[2]);
  const Head<Stored> values(job.value, at[3]);
  const Head<Stored> grads(job.grad, job.grads[scores.head][1]);
  const OwnRows<Stored, kWidth> scored(kOwnsKeys ? keys : queries, scores.first_row);
  const OwnRows<Stored, kWidth> weighed(kOwnsKeys ? values : grads, scores.first_row);
  const auto terms_of = [&](int query) {
    return job.terms + earlier_queries + std::min(query, scores.queries - 1);
  };
  QueryTerms own_terms[2] = {};
  for (int half = 0; !kOwnsKeys && half < 2; ++half)
    own_terms[half] = *terms_of(scores.first_row + Patch<kWidth>::row_of(2 * half));

  Patch<kWidth> scored_grad;
  Patch<kWidth> value_grad;
  const auto start = [&](int first, int stage) {
    tile(stage, 0).start_loading(kOwnsKeys ? queries : keys, first);
    tile(stage, 1).start_loading(kOwnsKeys ? grads : values, first);
    if (const int i = static_cast<int>(threadIdx.x); kOwnsKeys && i < Rows::kRows)
      start_copy(streamed_terms + stage * Rows::kRows + i, terms_of(first + i), first + i < scores.queries);
  };
  stream_tiles<Rows::kRows>(scores.begin(), scores.end(), start, [&](int first, int stage) {
    if (scores.are_hidden(first, Rows::kRows)) return;
    const auto terms = [&](int n, int i) -> QueryTerms {
      if (kOwnsKeys) return streamed_terms[stage * Rows::kRows + Patch<Rows::kRows>::column_of(n, i)];
      return own_terms[i / 2];
    };
    const uint32_t kept = scores.template kept_by_dropout<Rows::kRows>(first);
    auto weights = scored.dots_with(tile(stage, 0));
    scores.scale_and_mask(weights, first);
    weights.for_each([&](int n, int i) {
      const QueryTerms query = terms(n, i);
      weights.at[n][i] = fast_exp(weights.at[n][i] - query.largest) * query.share;
    });
    if constexpr (kThroughScores) {
      auto slopes = weighed.dots_with(tile(stage, 1));
      if (scores.drops()) drop(slopes, kept, job.kept_factor);
      slopes.for_each(
          [&](int n, int i) { slopes.at[n][i] = weights.at[n][i] * (slopes.at[n][i] - terms(n, i).delta); });
      if (!kOwnsKeys && !kPlain && job.scores_grad) {
        scores.template for_each<Rows::kRows>(first, [&](int n, int i, int query, int key) {
          if (query < scores.queries && key < scores.keys)
            job.scores_grad[(earlier_queries + query) * scores.keys + key] = slopes.at[n][i];
        });
      }
      add_weighted_rows(scored_grad, slopes, tile(stage, 0));
    }
    if constexpr (kForValues) {
      if (scores.drops()) drop(weights, kept, 1);
      add_weighted_rows(value_grad, weights, tile(stage, 1));
    }
  });

  const Offsets to = job.outputs[scores.head];
  if constexpr (kThroughScores) {
    scored_grad.for_each([&](int n, int i) { scored_grad.at[n][i] *= job.scale; });
    Head<Stored>(job.results[0], to[2]).set(scores.first_row, scored_grad);
  }
  if constexpr (kForValues) {
    value_grad.for_each([&](int n, int i) { value_grad.at[n][i] *= job.kept_factor; });
    Head<Stored>(job.results[1], to[3]).set(scores.first_row, value_grad);
  }
}

template <class Stored, int kWidth, bool kPlain, Gradients kWanted>
static void launch_gradients(const Attention& job) {
  using Rows = Tile<Stored, kWidth>;
  using Places = Scores<Stored, kPlain, kWanted != Gradients::Query>;
  launch(differentiate<Stored, kWidth, kPlain, kWanted>,
         Places::grid_of(job, Rows::kBytesOfFour + 2 * Rows::kMostRows * sizeof(QueryTerms)), job);
}

}  // namespace tenon::cuda
