// The rarer losses, activations and layers.

#include <tenon/bilinear.h>
#include <tenon/composed_activations.h>
#include <tenon/embedding_bag.h>
#include <tenon/likelihood_losses.h>
#include <tenon/margin_losses.h>
#include <tenon/ops.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr Input kClasses = Input{{8}, {1024}}.below(16, 1024);
constexpr Input kTable{{32, 16}, {20'000, 128}};
constexpr Input kBags = Input{{4, 8}, {512, 40}}.below(32, 20'000);

/// The logits are `a`, and each row of `b` is a target. The last class is the blank.
Call ctc(Inputs& inputs) {
  const std::vector<int64_t> frames(inputs[1].size(0), inputs[0].size(0));
  const std::vector<int64_t> labels(inputs[1].size(0), inputs[1].size(1));
  return [=](const Inputs& given) -> Outputs {
    return ctc_loss(given[0].log_softmax(2), given[1], frames, labels, given[0].size(2) - 1);
  };
}

/// Each row of `b` is a bag of rows of the table `a`.
template <int64_t kMode>
Call bags(Inputs& inputs) {
  const Tensor offsets = arange(inputs[1].size(0), inputs[1].options()) * inputs[1].size(1);
  return [offsets](const Inputs& given) -> Outputs {
    return std::get<0>(embedding_bag(given[0], given[1].flatten(), offsets, false, kMode));
  };
}

constexpr Case kCases[] = {
    {"celu", kFloats, {kMatrix}, BOTH(celu(a, 0.5))},
    {"hardshrink", kFloats, {kMatrix}, BOTH(hardshrink(a))},
    {"softshrink", kFloats, {kMatrix}, BOTH(softshrink(a))},
    {"softsign", kFloats, {kMatrix}, BOTH(softsign(a))},
    {"tanhshrink", kFloats, {kMatrix}, BOTH(tanhshrink(a))},
    {"threshold", kFloats, {kMatrix}, BOTH(threshold(a, 0.5, 2))},
    {"alpha_dropout", kFloats | kRandom, {kMatrix}, BOTH(alpha_dropout(a, 0.25, true))},
    {"bilinear",
     kFloats,
     {Input{{8, 8}, {256, 64}}, Input{{8, 8}, {256, 64}}, Input{{4, 8, 8}, {32, 64, 64}}.of(Values::Weights)},
     BOTH(bilinear(a, b, c))},
    {"embedding_bag_sum",
     kFloats,
     {kTable, kBags},
     {.prepare = bags<0>},
     "lambda: F.embedding_bag(b, a, mode='sum')"},
    {"embedding_bag_mean", kFloats, {kTable, kBags}, {.prepare = bags<1>}, "lambda: F.embedding_bag(b, a)"},
    {"embedding_bag_max",
     kFloats,
     {kTable, kBags},
     {.prepare = bags<2>},
     "lambda: F.embedding_bag(b, a, mode='max')"},

    {"margin_ranking_loss",
     kFloats,
     {kMatrix, kMatrix, kMatrix.constant()},
     CPP(margin_ranking_loss(a, b, c)),
     "F.margin_ranking_loss(a, b, c)"},
    {"soft_margin_loss", kFloats, {kMatrix, kMatrix.constant()}, BOTH(soft_margin_loss(a, b))},
    {"multi_margin_loss", kFloats | kNoHalves, {kMatrix, kClasses}, BOTH(multi_margin_loss(a, b))},
    {"multilabel_soft_margin_loss",
     kFloats,
     {kMatrix, kUnit.constant()},
     BOTH(multilabel_soft_margin_loss(a, b))},
    {"triplet_margin_loss",
     kFloats,
     {kMatrix, kMatrix, kMatrix},
     CPP(triplet_margin_loss(a, b, c)),
     "F.triplet_margin_loss(a, b, c)"},
    {"poisson_nll_loss",
     kFloats,
     {kMatrix, kPositive.constant()},
     CPP(poisson_nll_loss(a, b)),
     "F.poisson_nll_loss(a, b)"},
    {"gaussian_nll_loss",
     kFloats,
     {kMatrix, kMatrix.constant(), kPositive},
     BOTH(gaussian_nll_loss(a, b, c))},
    {"ctc_loss",
     kFloats | kNoHalves,
     {Input{{12, 2, 8}, {400, 16, 32}}, Input{{2, 4}, {16, 80}}.below(7, 31)},
     {.prepare = ctc},
     "lambda: F.ctc_loss(a.log_softmax(2), b, [len(a)] * len(b), [b.size(1)] * len(b), a.size(2) - 1)"},
};

}  // namespace

std::span<const Case> composed_cases() { return kCases; }

}  // namespace tenon::bench
