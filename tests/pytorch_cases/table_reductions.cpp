// Reductions, scans, sorting and searching.

#include "table.h"

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using As = Default<Maybe<Dtype>>;
using Axes = OptionalIntArrayRef;

void add_sums(Table& table) {
  TWO_FORMS(sum, "", T, As);
  TWO_FORMS(sum, ".dim_IntList", T, Axes, Flag, As);
  TWO_FORMS(mean, "", T, As);
  TWO_FORMS(mean, ".dim", T, Axes, Flag, As);
  TWO_FORMS(prod, "", T, As);
  TWO_FORMS(prod, ".dim_int", T, Int, Flag, As);
  TWO_FORMS(var, "", T, bool);
  TWO_FORMS(var, ".dim", T, Axes, bool, Flag);
  TWO_FORMS(var, ".correction", T, Default<Axes>, Default<Maybe<S>>, Flag);
  TWO_FORMS(std, "", T, bool);
  TWO_FORMS(std, ".dim", T, Axes, bool, Flag);
  TWO_FORMS(std, ".correction", T, Default<Axes>, Default<Maybe<S>>, Flag);
  TWO_FORMS(logsumexp, "", T, Ints, Flag);
  TWO_FORMS(norm, ".Scalar", T, Default<S>);
  TWO_FORMS(norm, ".ScalarOpt_dtype", T, Maybe<S>, Dtype);
  TWO_FORMS(norm, ".ScalarOpt_dim", T, Maybe<S>, Ints, Flag);
  TWO_FORMS(norm, ".ScalarOpt_dim_dtype", T, Maybe<S>, Ints, bool, Dtype);
  CALL("normalize", normalize(x, {rest...}), T, Default<double>, Default<Int>, Default<double>);
  THREE_FORMS(cumsum, "", T, Int, As);
  THREE_FORMS(cumprod, "", T, Int, As);
  TWO_FORMS(softmax, ".int", T, Int, As);
  TWO_FORMS(log_softmax, ".int", T, Int, As);
}

void add_extremes(Table& table) {
  TWO_FORMS(max, "", T);
  TWO_FORMS(max, ".dim", T, Int, Flag);
  TWO_FORMS(min, "", T);
  TWO_FORMS(min, ".dim", T, Int, Flag);
  TWO_FORMS(amax, "", T, Default<Ints>, Flag);
  TWO_FORMS(amin, "", T, Default<Ints>, Flag);
  TWO_FORMS(argmax, "", T, Default<Maybe<Int>>, Flag);
  TWO_FORMS(argmin, "", T, Default<Maybe<Int>>, Flag);
  TWO_FORMS(all, "", T);
  TWO_FORMS(all, ".dim", T, Int, Flag);
  TWO_FORMS(all, ".dims", T, Axes, Flag);
  TWO_FORMS(any, "", T);
  TWO_FORMS(any, ".dim", T, Int, Flag);
  TWO_FORMS(any, ".dims", T, Axes, Flag);
}

void add_order(Table& table) {
  TWO_FORMS(sort, "", T, Default<Int>, Flag);
  TWO_FORMS(sort, ".stable", T, Maybe<bool>, Default<Int>, Flag);
  TWO_FORMS(argsort, "", T, Default<Int>, Flag);
  TWO_FORMS(argsort, ".stable", T, bool, Default<Int>, Flag);
  TWO_FORMS(topk, "", T, Int, Default<Int>, Flag, Flag);
  TWO_FORMS(median, "", T);
  TWO_FORMS(median, ".dim", T, Int, Flag);
  TWO_FORMS(quantile, "", T, T, Default<Maybe<Int>>, Flag, Default<Text>);
  TWO_FORMS(quantile, ".scalar", T, double, Default<Maybe<Int>>, Flag, Default<Text>);
  FUNCTION(unique, "", T);
  CALL("unique", unique(x, {rest...}), T, Flag, Flag, Flag, Default<Maybe<Int>>);
  FUNCTION(searchsorted, ".Tensor", T, T, Flag, Flag, Default<Maybe<Text>>, Default<Maybe<T>>);
  FUNCTION(searchsorted, ".Scalar", T, S, Flag, Flag, Default<Maybe<Text>>, Default<Maybe<T>>);
  FUNCTION(isin, ".Tensor_Tensor", T, T, Flag, Flag);
  FUNCTION(isin, ".Tensor_Scalar", T, S, Flag, Flag);
  FUNCTION(isin, ".Scalar_Tensor", S, T, Flag, Flag);
  TWO_FORMS(bincount, "", T, Default<Maybe<T>>, Default<Int>);
  FUNCTION(cdist, "", T, T, Default<double>, Default<Maybe<Int>>);
}

}  // namespace

void add_reductions(Table& table) {
  add_sums(table);
  add_extremes(table);
  add_order(table);
}

}  // namespace tenon::cases
