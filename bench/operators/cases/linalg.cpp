// Linear algebra, on one matrix and on batches of small ones, and statistics.

#include <tenon/linalg.h>
#include <tenon/statistics.h>

#include "case.h"

namespace tenon::bench {
namespace {

constexpr unsigned kFactors = kFloats | kNoHalves;
constexpr Input kOne = Input{{8, 8}, {384, 384}}.of(Values::Definite);
constexpr Input kSides{{8, 2}, {384, 64}};
constexpr Input kMany = Input{{8, 4, 4}, {8192, 4, 4}}.of(Values::Definite);
constexpr Input kManySides{{8, 4, 1}, {8192, 4, 1}};

// A vector's sign is free, so the decompositions are compared by their values.
Outputs values_with_vectors(const Tensor& a) { return std::get<0>(linalg_eigh(a)); }
Outputs singular_values_with_vectors(const Tensor& a) { return std::get<1>(linalg_svd(a)); }

constexpr Case kCases[] = {
    {"solve", kFactors, {kOne, kSides}, CPP(linalg_solve(a, b)), "linalg.solve(a, b)"},
    {"solve_batch", kFactors, {kMany, kManySides}, CPP(linalg_solve(a, b)), "linalg.solve(a, b)"},
    {"solve_triangular",
     kFactors,
     {kOne, kSides},
     CPP(linalg_solve_triangular(a, b, true)),
     "linalg.solve_triangular(a, b, upper=True)"},
    {"solve_triangular_batch",
     kFactors,
     {kMany, kManySides},
     CPP(linalg_solve_triangular(a, b, true)),
     "linalg.solve_triangular(a, b, upper=True)"},
    {"inverse", kFactors, {kOne}, BOTH(a.inverse())},
    {"inverse_batch", kFactors, {kMany}, BOTH(a.inverse())},
    {"det_batch", kFactors, {kMany}, BOTH(a.det())},
    {"logdet", kFactors, {kOne}, BOTH(a.logdet())},
    {"cholesky", kFactors, {kOne}, CPP(linalg_cholesky(a)), "linalg.cholesky(a)"},
    {"cholesky_batch", kFactors, {kMany}, CPP(linalg_cholesky(a)), "linalg.cholesky(a)"},
    {"lu_factor", kFactors, {kOne}, CPP(std::get<0>(linalg_lu_factor(a))), "linalg.lu_factor(a)[0]"},
    {"qr", kFactors, {kOne}, CPP(std::get<0>(linalg_qr(a))), "linalg.qr(a)[0]"},
    {"qr_batch", kFactors, {kMany}, CPP(std::get<0>(linalg_qr(a))), "linalg.qr(a)[0]"},
    {"eigh", kFactors | kForwardOnly, {kOne}, CPP(values_with_vectors(a)), "linalg.eigh(a)[0]"},
    {"eigh_batch", kFactors | kForwardOnly, {kMany}, CPP(values_with_vectors(a)), "linalg.eigh(a)[0]"},
    {"svd", kFactors | kForwardOnly, {kOne}, CPP(singular_values_with_vectors(a)), "linalg.svd(a)[1]"},
    {"svd_batch", kFactors | kForwardOnly, {kMany}, CPP(singular_values_with_vectors(a)), "linalg.svd(a)[1]"},
    {"pinv", kFactors, {kOne}, CPP(linalg_pinv(a)), "linalg.pinv(a)"},
    {"matrix_exp", kFactors, {kOne}, BOTH(a.matrix_exp())},
    {"matrix_exp_batch", kFactors, {kMany}, BOTH(a.matrix_exp())},

    {"erfc", kFloats, {kMatrix}, BOTH(a.erfc())},
    {"lgamma", kFloats, {kPositive}, BOTH(a.lgamma())},
    {"digamma",
     kFloats,
     {kPositive},
     BOTH(a.digamma()),
     "special.digamma(a.detach()) + (a - a.detach()) * special.zeta(2, a.detach())"},
    {"logcumsumexp", kFloats, {kMatrix}, BOTH(a.logcumsumexp(1))},
    {"cov", kFloats, {Input{{4, 16}, {256, 4096}}}, BOTH(cov(a))},
};

}  // namespace

std::span<const Case> linalg_cases() { return kCases; }

}  // namespace tenon::bench
