// Indexing, scattering, sorting and searching.

#include <tenon/copies.h>
#include <tenon/indexing.h>
#include <tenon/layers.h>
#include <tenon/neighbours.h>
#include <tenon/order.h>
#include <tenon/shorthands.h>

#include "case.h"

namespace tenon::bench {
namespace {

// Indices into kMatrix: of its rows, and for each of its elements, of a column.
constexpr Input kRows = Input{{8}, {1024}}.below(8, 1024);
constexpr Input kDistinctRows = kRows.of(Values::Distinct);
constexpr Input kColumns = kMatrix.below(16, 1024);
constexpr Input kLabels = kVector.below(16, 1000);
constexpr Input kPoints{{1, 16, 8}, {4, 512, 32}};

constexpr Case kCases[] = {
    {"index_rows", kNumbers, {kMatrix, kRows}, CPP(a.index({b})), "a[b]"},
    {"index_elements",
     kNumbers,
     {kMatrix, kVector.below(8, 1024), kVector.below(16, 1024)},
     CPP(a.index({b, c})),
     "a[b, c]"},
    {"index_mask", kNumbers, {kMatrix, kMask}, CPP(a.index({b})), "a[b]"},
    {"index_put_rows",
     kNumbers | kForwardOnly,
     {kMatrix, kDistinctRows, kMatrix},
     BOTH(a.index_put_({b}, c))},
    {"index_put_accumulate", kNumbers, {kMatrix, kRows, kMatrix}, BOTH(a.index_put({b}, c, true))},
    {"index_put_mask", kNumbers | kForwardOnly, {kMatrix, kMask, {{1}, {1}}}, BOTH(a.index_put_({b}, c))},
    {"index_select", kNumbers, {kMatrix, kRows}, BOTH(a.index_select(0, b))},
    {"index_select_last_axis", kNumbers, {kMatrix, kRows}, BOTH(a.index_select(1, b))},
    {"index_add", kNumbers, {kMatrix, kRows, kMatrix}, BOTH(a.index_add(0, b, c))},
    {"index_copy", kNumbers, {kMatrix, kDistinctRows, kMatrix}, BOTH(a.index_copy(0, b, c))},
    {"index_fill", kNumbers, {kMatrix, kRows}, BOTH(a.index_fill(0, b, 1))},
    {"gather", kNumbers, {kMatrix, kColumns}, BOTH(a.gather(1, b))},
    {"gather_first_axis", kNumbers, {kMatrix, kMatrix.below(8, 1024)}, BOTH(a.gather(0, b))},
    {"take_along_dim", kNumbers, {kMatrix, kColumns}, BOTH(a.take_along_dim(b, 1))},
    {"scatter", kNumbers, {kMatrix, kColumns.of(Values::Distinct), kMatrix}, BOTH(a.scatter(1, b, c))},
    {"scatter_add", kNumbers, {kMatrix, kColumns, kMatrix}, BOTH(a.scatter_add(1, b, c))},
    {"scatter_reduce_amax", kNumbers, {kMatrix, kColumns, kMatrix}, BOTH(a.scatter_reduce(1, b, c, "amax"))},
    {"scatter_reduce_amin_vector",
     kNumbers,
     {kRow, kLabels, kVector},
     BOTH(a.scatter_reduce(0, b, c, "amin"))},
    {"scatter_reduce_mean", kFloats, {kMatrix, kColumns, kMatrix}, BOTH(a.scatter_reduce(1, b, c, "mean"))},
    {"masked_select", kNumbers, {kMatrix, kMask}, BOTH(a.masked_select(b))},
    {"masked_scatter", kNumbers, {kMatrix, kMask, kMatrix}, BOTH(a.masked_scatter(b, c))},
    {"nonzero", kNumbers | kBools, {kMatrix}, BOTH(a.nonzero())},
    {"one_hot", kIntegers, {Input{{8}, {16'384}}.below(64, 64)}, BOTH(one_hot(a, 64))},
    {"embedding",
     kFloats | kContiguousOnly,
     {Input{{32, 16}, {8192, 256}}, Input{{2, 8}, {16, 256}}.below(32, 8192)},
     BOTH(embedding(a, b))},

    {"sort", kNumbers, {kMatrix}, CPP(a.sort(true, 1)), "a.sort(stable=True, dim=1)"},
    {"argsort_vector", kNumbers, {kVector}, CPP(a.argsort(true, 0)), "a.argsort(stable=True, dim=0)"},
    {"topk_vocabulary", kNumbers | kAnyOrder, {kVocabulary}, CPP(std::get<0>(a.topk(50))), "a.topk(50)[0]"},
    {"topk_experts",
     kFloats | kAnyOrder,
     {Input{{8, 32}, {32'768, 32}}},
     CPP(std::get<0>(a.topk(4))),
     "a.topk(4)[0]"},
    {"kthvalue", kNumbers | kAnyOrder, {kMatrix}, CPP(std::get<0>(a.kthvalue(5))), "a.kthvalue(5)[0]"},
    {"median", kNumbers, {kMatrix}, BOTH(a.median())},
    {"median_last_axis", kNumbers | kAnyOrder, {kMatrix}, CPP(std::get<0>(a.median(1))), "a.median(1)[0]"},
    {"quantile", kFloats | kNoHalves | kAnyOrder, {kMatrix}, BOTH(a.quantile(0.3, 1))},
    {"unique", kNumbers | kForwardOnly, {kVector}, BOTH(unique(a))},
    {"unique_with_counts",
     kIntegers,
     {kVector},
     CPP(unique(a, {.return_inverse = true, .return_counts = true})),
     "unique(a, return_inverse=True, return_counts=True)"},
    {"unique_rows",
     kIntegers,
     {Input{{16, 2}, {8192, 2}}.below(4, 64)},
     CPP(std::get<0>(unique(a, {.dim = 0}))),
     "unique(a, dim=0)"},
    {"searchsorted", kNumbers, {kMatrix, kRow.of(Values::Sorted)}, BOTH(searchsorted(b, a))},
    {"isin", kNumbers, {kMatrix, {{4}, {32}}}, BOTH(isin(a, b))},
    {"bincount", kIntegers, {kVector.of(Values::Positive)}, BOTH(a.bincount())},
    {"histc",
     kFloats | kForwardOnly,
     {kMatrix},
     CPP(a.histc(64, -2, 2)),
     "at_least_float32(a).histc(64, -2, 2).to(a.dtype)"},
    {"cdist",
     kFloats,
     {kPoints, kPoints},
     CPP(cdist(a, b)),
     "cdist(at_least_float32(a), at_least_float32(b)).to(a.dtype)"},
    {"cdist_manhattan",
     kFloats,
     {kPoints, kPoints},
     CPP(cdist(a, b, 1)),
     "cdist(at_least_float32(a), at_least_float32(b), 1).to(a.dtype)"},
    {"dilated_select",
     kIntegers,
     {Input{{2, 6, 20}, {54, 198, 100}}.of(Values::Positive)},
     BOTH(dilated_select(a, 5, 3))},
    {"dilated_knn", kFloats, {kPoints}, BOTH(dilated_knn(a, 4, 2))},
};

}  // namespace

std::span<const Case> index_cases() { return kCases; }

}  // namespace tenon::bench
