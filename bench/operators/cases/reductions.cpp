// Reductions, scans, softmax and the losses over classes.

#include <tenon/losses.h>
#include <tenon/reductions.h>
#include <tenon/shorthands.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr Input kNearOne = kMatrix.of(Values::NearOne);
constexpr Input kClasses = Input{{8}, {1024}}.below(16, 1024);

constexpr Case kCases[] = {
    {"sum", kNumbers | kBools, {kMatrix}, BOTH(a.sum())},
    {"sum_first_axis", kNumbers, {kMatrix}, BOTH(a.sum(0))},
    {"sum_middle_axis", kNumbers, {kCube}, BOTH(a.sum(1))},
    {"sum_last_axis", kNumbers, {kMatrix}, BOTH(a.sum(1))},
    {"sum_short_rows", kNumbers, {kShortRows}, BOTH(a.sum(1))},
    {"sum_short_columns", kNumbers, {kShortRows}, BOTH(a.sum(0))},
    {"sum_channels", kFloats, {kImages}, BOTH(a.sum({0, 2, 3}))},
    {"nansum", kFloats, {kMatrix}, BOTH(a.nansum(1))},
    {"mean", kFloats, {kMatrix}, BOTH(a.mean())},
    {"mean_last_axis", kFloats, {kMatrix}, BOTH(a.mean(1))},
    {"prod", kNumbers, {kNearOne}, BOTH(a.prod(1))},
    {"var", kFloats, {kMatrix}, BOTH(a.var())},
    {"var_first_axis", kFloats, {kMatrix}, BOTH(a.var(0))},
    {"std_last_axis", kFloats, {kMatrix}, BOTH(a.std(1))},
    {"amax", kNumbers, {kMatrix}, BOTH(a.amax(1))},
    {"amin_first_axis", kNumbers, {kMatrix}, BOTH(a.amin(0))},
    {"max", kNumbers, {kMatrix}, BOTH(a.max())},
    {"max_with_indices", kNumbers, {kMatrix}, BOTH(a.max(1))},
    {"argmax", kNumbers, {kMatrix}, BOTH(a.argmax(1))},
    {"argmax_vocabulary", kFloats, {kVocabulary}, BOTH(a.argmax(1))},
    {"argmin_first_axis", kNumbers, {kMatrix}, BOTH(a.argmin(0))},
    {"all", kNumbers | kBools, {kMatrix}, BOTH(a.all(1))},
    {"any", kNumbers | kBools, {kMatrix}, BOTH(a.any())},
    {"count_nonzero", kNumbers | kBools, {kMatrix}, BOTH(a.count_nonzero())},
    {"logsumexp", kFloats, {kMatrix}, BOTH(a.logsumexp(1))},
    {"norm", kFloats, {kMatrix}, BOTH(a.norm())},
    {"norm_1_last_axis", kFloats, {kMatrix}, BOTH(a.norm(1, {1}))},
    {"normalize", kFloats, {kMatrix}, BOTH(normalize(a))},
    {"cosine_similarity", kFloats, {kMatrix, kMatrix}, BOTH(cosine_similarity(a, b))},
    {"pairwise_distance", kFloats, {kMatrix, kMatrix}, BOTH(pairwise_distance(a, b))},

    {"cumsum", kNumbers, {kMatrix}, BOTH(a.cumsum(1))},
    {"cumsum_first_axis", kNumbers, {kMatrix}, BOTH(a.cumsum(0))},
    {"cumsum_vector", kNumbers, {kVector}, BOTH(a.cumsum(0))},
    {"cumprod", kNumbers, {kNearOne}, BOTH(a.cumprod(1))},
    {"cummax", kNumbers, {kMatrix}, BOTH(a.cummax(1))},
    {"cummin_first_axis", kNumbers, {kMatrix}, BOTH(a.cummin(0))},
    {"diff", kNumbers, {kMatrix}, BOTH(diff(a))},

    {"softmax", kFloats, {kMatrix}, BOTH(a.softmax(1))},
    {"softmax_middle_axis", kFloats, {kCube}, BOTH(a.softmax(1))},
    {"softmax_short_rows", kFloats, {Input{{16, 8}, {131'072, 8}}}, BOTH(a.softmax(1))},
    {"log_softmax", kFloats, {kMatrix}, BOTH(a.log_softmax(1))},
    {"log_softmax_middle_axis", kFloats, {kCube}, BOTH(a.log_softmax(1))},
    {"nll_loss", kFloats, {kPositive, kClasses}, BOTH(nll_loss(a, b))},
    {"cross_entropy", kFloats, {kMatrix, kClasses}, BOTH(cross_entropy(a, b))},
    {"cross_entropy_vocabulary",
     kFloats,
     {kVocabulary, Input{{1}, {20}}.below(256, 50'257)},
     BOTH(cross_entropy(a, b))},
    {"cross_entropy_pixels",
     kFloats,
     {kImages, Input{{2, 8, 8}, {16, 32, 32}}.below(8, 64)},
     BOTH(cross_entropy(a, b))},
    {"cross_entropy_probabilities", kFloats, {kMatrix, kUnit.constant()}, BOTH(cross_entropy(a, b))},
};

}  // namespace

std::span<const Case> reduction_cases() { return kCases; }

}  // namespace tenon::bench
