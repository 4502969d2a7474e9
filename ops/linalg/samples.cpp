#include "sample_makers.h"

namespace tenon::detail {
namespace {

// Its singular values and eigenvalues lie well apart, and rounding cannot change its pivots or the signs of
// its vectors.
Tensor tame(IntArrayRef sizes) {
  const Tensor steps =
      eye(sizes[sizes.size() - 2], sizes.back(), kFloat64) * (arange(sizes.back(), kFloat64) + 1);
  return (steps + rand(sizes, kFloat64) * 0.4 - 0.2).requires_grad_();
}

Tensor needing_pivots(IntArrayRef sizes) { return tame(sizes).detach().roll(1, -2).requires_grad_(); }

}  // namespace

void add_linalg_samples(SampleTable& table) {
  const auto both = static_cast<int64_t>(Triangle::Both);
  add(table, {"linalg_solve"},
      {{needing_pivots({2, 3, 3}), x({2, 3, 2})}, {tame({2, 2}), x({2, 0})}, {tame({0, 0}), x({0, 2})}});
  add(table, {"linalg_solve_triangular"},
      {{tame({2, 3, 3}), x({2, 3, 2}), true, false},
       {tame({3, 3}), x({3, 1}), false, true},
       {tame({0, 2, 2}), x({0, 2, 1}), false, false}});
  add(table, {"linalg_inv", "linalg_det", "linalg_slogdet"},
      {{needing_pivots({2, 2, 2})}, {tame({3, 3})}, {tame({0, 0})}});
  add(table, {"linalg_matrix_exp"}, {{modest({2, 3, 3})}, {x({0, 2, 2})}});
  add(table, {"linalg_cholesky"}, {{tame({2, 3, 3}), both}, {tame({0, 0}), both}});
  add(table, {"linalg_eigh"},
      {{tame({2, 3, 3}), both, true}, {constant({2, 2}), 0, false}, {tame({0, 0}), both, true}});
  for (const Ints& sizes : {Ints{2, 2, 2}, {3, 2}, {2, 3}, {0, 2}}) {
    table.add("linalg_lu_factor", {needing_pivots(sizes)});
    table.add("linalg_qr", {tame(sizes), false});
    table.add("linalg_svd", {tame(sizes), false, true});
    table.add("linalg_pinv", {tame(sizes), 0.0, 1e-3});
  }
  table.add("linalg_order_of_rows", {tensor({{3, 2}, {2, 3}}, kInt32), 3});
  table.add("linalg_order_of_rows", {zeros({0, 2}, kInt32), 2});
  table.add("linalg_qr", {tame({3, 2}).detach(), true});
  table.add("linalg_svd", {constant({2, 3}), false, false});
}

}  // namespace tenon::detail
