// Linear algebra and statistics.

#include "table.h"

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using Bound = Default<Maybe<double>>;
using As = Default<Maybe<Dtype>>;

Outputs all_four(const std::tuple<T, T, T, T>& results) {
  return std::apply([](const auto&... each) { return Outputs{each...}; }, results);
}

}  // namespace

void add_linalg(Table& table) {
  FUNCTION(linalg_solve, "", T, T, Flag);
  FUNCTION(linalg_solve_triangular, "", T, T, bool, Flag, Flag);
  FUNCTION(linalg_inv, "", T);
  TWO_FORMS(inverse, "", T);
  FUNCTION(linalg_det, "", T);
  TWO_FORMS(det, "", T);
  FUNCTION(linalg_slogdet, "", T);
  TWO_FORMS(slogdet, "", T);
  TWO_FORMS(logdet, "", T);
  FUNCTION(linalg_cholesky, "", T, Flag);
  TWO_FORMS(cholesky_solve, "", T, T, Flag);
  FUNCTION(cholesky_inverse, "", T, Flag);
  FUNCTION(linalg_lu_factor, "", T, Flag);
  FUNCTION(linalg_qr, "", T, Default<Text>);
  FUNCTION(linalg_svd, "", T, Flag);
  FUNCTION(linalg_svdvals, "", T);
  FUNCTION(linalg_eigh, "", T, Default<Text>);
  FUNCTION(linalg_eigvalsh, "", T, Default<Text>);
  FUNCTION(linalg_pinv, ".atol_rtol_float", T, Bound, Bound, Flag);
  FUNCTION(linalg_matrix_rank, ".atol_rtol_float", T, Bound, Bound, Flag);
  CALL("linalg_lstsq", all_four(linalg_lstsq(x, rest...)), T, T, Bound);
  FUNCTION(linalg_matrix_exp, "", T);
  TWO_FORMS(matrix_exp, "", T);
  FUNCTION(linalg_matrix_power, "", T, Int);
  TWO_FORMS(matrix_power, "", T, Int);
  FUNCTION(linalg_vector_norm, "", T, Default<S>, Default<OptionalIntArrayRef>, Flag, As);
  FUNCTION(linalg_matrix_norm, "", T, S, Default<Ints>, Flag, As);
  FUNCTION(linalg_matrix_norm, ".str_ord", T, Default<Text>, Default<Ints>, Flag, As);
  FUNCTION(linalg_norm, "", T, Default<Maybe<S>>, Default<OptionalIntArrayRef>, Flag, As);
  FUNCTION(linalg_cond, "", T, Default<Maybe<S>>);
  FUNCTION(linalg_lu_solve, "", T, T, T, Flag, Flag);
  FUNCTION(pinverse, "", T, Default<double>);
  FUNCTION(linalg_vecdot, "", T, T, Default<Int>);
  FUNCTION(linalg_cross, "", T, T, Default<Int>);
  FUNCTION(linalg_diagonal, "", T, Default<Int>, Default<Int>, Default<Int>);
  FUNCTION(linalg_multi_dot, "", TensorList);

  TWO_FORMS(logcumsumexp, "", T, Int);
  FUNCTION(cov, "", T, Default<Int>, Default<Maybe<T>>, Default<Maybe<T>>);
  FUNCTION(corrcoef, "", T);
}

}  // namespace tenon::cases
