// The short combinations of other operators.

#include "table.h"

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using Dim = Default<Int>;
using Axes = OptionalIntArrayRef;
using Gen = Default<Maybe<Generator>>;

void add_reshaping(Table& table) {
  TWO_FORMS(broadcast_to, "", T, Ints);
  TWO_FORMS(swapaxes, "", T, Int, Int);
  TWO_FORMS(moveaxis, ".int", T, Int, Int);
  TWO_FORMS(ravel, "", T);
  FUNCTION(atleast_1d, "", T);
  FUNCTION(atleast_2d, "", T);
  FUNCTION(broadcast_tensors, "", TensorList);
  FUNCTION(concat, "", TensorList, Dim);
  FUNCTION(vstack, "", TensorList);
  FUNCTION(hstack, "", TensorList);
  FUNCTION(column_stack, "", TensorList);
  FUNCTION(meshgrid, ".indexing", TensorList, Text);
  TWO_FORMS(tensor_split, ".sections", T, Int, Dim);
  TWO_FORMS(tensor_split, ".indices", T, Ints, Dim);
  TWO_FORMS(tile, "", T, Ints);
  TWO_FORMS(fliplr, "", T);
  TWO_FORMS(flipud, "", T);
  TWO_FORMS(rot90, "", T, Default<Int>, Default<Ints>);
  TWO_FORMS(diag, "", T, Default<Int>);
  TWO_FORMS(diag_embed, "", T, Default<Int>, Dim, Dim);
  TWO_FORMS(trace, "", T);
  TWO_FORMS(mv, "", T, T);
  TWO_FORMS(kron, "", T, T);
  FUNCTION(tensordot, "", T, T, Ints, Ints);
}

void add_picking(Table& table) {
  TWO_FORMS(take, "", T, T);
  TWO_FORMS(argwhere, "", T);
  THREE_FORMS(index_fill, ".int_Scalar", T, Int, T, S);
  THREE_FORMS(index_fill, ".int_Tensor", T, Int, T, T);
  THREE_FORMS(index_copy, "", T, Int, T, T);
  THREE_FORMS(masked_scatter, "", T, T, T);
  METHOD(fill_diagonal_, "", T, S, Flag);
}

void add_elementwise(Table& table) {
  TWO_FORMS(true_divide, ".Tensor", T, T);
  TWO_FORMS(true_divide, ".Scalar", T, S);
  TWO_FORMS(deg2rad, "", T);
  TWO_FORMS(rad2deg, "", T);
  TWO_FORMS(logit, "", T, Default<Maybe<double>>);
  TWO_FORMS(logaddexp, "", T, T);
  TWO_FORMS(hypot, "", T, T);
  FUNCTION(relu6, "", T);
  FUNCTION(selu, "", T);
  FUNCTION(mish, "", T);
  FUNCTION(hardsigmoid, "", T);
  FUNCTION(hardswish, "", T);
  FUNCTION(glu, "", T, Dim);
  FUNCTION(logspace, "", S, S, Int, Default<double>, Default<TensorOptions>);
  METHOD(exponential_, "", T, Default<double>, Gen);
  METHOD(random_, "", T, Gen);
  METHOD(random_, ".to", T, Int, Gen);
  METHOD(random_, ".from", T, Int, Maybe<Int>, Gen);
}

void add_statistics(Table& table) {
  TWO_FORMS(count_nonzero, "", T, Default<Maybe<Int>>);
  TWO_FORMS(count_nonzero, ".dim_IntList", T, Ints);
  TWO_FORMS(diff, "", T, Default<Int>, Dim, Default<Maybe<T>>, Default<Maybe<T>>);
  TWO_FORMS(cummax, "", T, Int);
  TWO_FORMS(cummin, "", T, Int);
  TWO_FORMS(aminmax, "", T, Default<Maybe<Int>>, Flag);
  TWO_FORMS(kthvalue, "", T, Int, Dim, Flag);
  TWO_FORMS(nansum, "", T, Default<Axes>, Flag, Default<Maybe<Dtype>>);
  TWO_FORMS(nanmean, "", T, Default<Axes>, Flag, Default<Maybe<Dtype>>);
  FUNCTION(var_mean, "", T, bool);
  FUNCTION(var_mean, ".dim", T, Axes, bool, Flag);
  FUNCTION(var_mean, ".correction", T, Default<Axes>, Default<Maybe<S>>, Flag);
  FUNCTION(std_mean, ".correction", T, Default<Axes>, Default<Maybe<S>>, Flag);
  TWO_FORMS(dist, "", T, T, Default<S>);
  FUNCTION(pairwise_distance, "", T, T, Default<double>, Default<double>, Flag);
  FUNCTION(bucketize, ".Tensor", T, T, Flag, Flag);
  TWO_FORMS(histc, "", T, Default<Int>, Default<S>, Default<S>);
}

}  // namespace

void add_shorthands(Table& table) {
  add_reshaping(table);
  add_picking(table);
  add_elementwise(table);
  add_statistics(table);
}

}  // namespace tenon::cases
