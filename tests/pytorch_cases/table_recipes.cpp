// Assembling tensors from parts, and short numerical recipes.

#include "table.h"

namespace tenon::cases {
namespace {

Outputs those_asked_for(const std::tuple<T, T, T>& results) {
  Outputs outputs = outputs_of(results);
  std::erase_if(outputs, [](const Tensor& output) { return output.numel() == 0; });
  return outputs;
}

}  // namespace

void add_recipes(Table& table) {
  using Number = Default<Int>;
  using Flag = Default<bool>;
  using Factor = Default<S>;
  using Options = Default<TensorOptions>;
  FUNCTION(atleast_3d, "", T);
  FUNCTION(dstack, "", TensorList);
  FUNCTION(vsplit, ".int", T, Int);
  FUNCTION(vsplit, ".array", T, Ints);
  FUNCTION(hsplit, ".int", T, Int);
  FUNCTION(hsplit, ".array", T, Ints);
  FUNCTION(dsplit, ".int", T, Int);
  FUNCTION(dsplit, ".array", T, Ints);
  FUNCTION(block_diag, "", TensorList);
  FUNCTION(diagflat, "", T, Number);
  FUNCTION(select_scatter, "", T, T, Int, Int);
  FUNCTION(slice_scatter, "", T, T, Number, Default<Maybe<Int>>, Default<Maybe<Int>>, Number);
  FUNCTION(diagonal_scatter, "", T, T, Number, Number, Number);
  FUNCTION(cartesian_prod, "", TensorList);
  FUNCTION(combinations, "", T, Number, Flag);
  FUNCTION(tril_indices, "", Int, Int, Number, Options);
  FUNCTION(triu_indices, "", Int, Int, Number, Options);
  CALL("unique_consecutive", those_asked_for(unique_consecutive(x, rest...)), T, Flag, Flag,
       Default<Maybe<Int>>);

  FUNCTION(addmv, "", T, T, T, Factor, Factor);
  FUNCTION(addr, "", T, T, T, Factor, Factor);
  FUNCTION(addbmm, "", T, T, T, Factor, Factor);
  FUNCTION(inner, "", T, T);
  FUNCTION(trapezoid, ".x", T, T, Number);
  FUNCTION(trapezoid, ".dx", T, Factor, Number);
  FUNCTION(cumulative_trapezoid, ".x", T, T, Number);
  FUNCTION(cumulative_trapezoid, ".dx", T, Factor, Number);
  FUNCTION(renorm, "", T, S, Int, S);
  FUNCTION(hann_window, ".periodic", Int, bool, Options);
  FUNCTION(hamming_window, ".periodic", Int, bool, Options);
  FUNCTION(blackman_window, ".periodic", Int, bool, Options);
  FUNCTION(bartlett_window, ".periodic", Int, bool, Options);
  FUNCTION(special_ndtr, "", T);
  FUNCTION(mvlgamma, "", T, Int);
}

}  // namespace tenon::cases
