// Views, copies and indexing.

#include "table.h"

namespace tenon::cases {
namespace {

using Items = std::vector<indexing::TensorIndex>;

void add_views(Table& table) {
  METHOD(view, "", T, Ints);
  METHOD(view, ".dtype", T, Dtype);
  METHOD(view_as, "", T, T);
  TWO_FORMS(reshape, "", T, Ints);
  METHOD(reshape_as, "", T, T);
  TWO_FORMS(flatten, ".using_ints", T, Default<Int>, Default<Int>);
  TWO_FORMS(unflatten, ".int", T, Int, Ints);
  THREE_FORMS(squeeze, "", T);
  THREE_FORMS(squeeze, ".dim", T, Int);
  THREE_FORMS(squeeze, ".dims", T, Ints);
  THREE_FORMS(unsqueeze, "", T, Int);
  TWO_FORMS(permute, "", T, Ints);
  TWO_FORMS(transpose, ".int", T, Int, Int);
  METHOD(transpose_, "", T, Int, Int);
  THREE_FORMS(t, "", T);
  METHOD(mT, "", T);
  TWO_FORMS(movedim, ".int", T, Int, Int);
  TWO_FORMS(movedim, ".intlist", T, Ints, Ints);
  METHOD(expand, "", T, Ints, Default<bool>);
  METHOD(expand_as, "", T, T);
  TWO_FORMS(narrow, "", T, Int, Int, Int);
  TWO_FORMS(narrow, ".Tensor", T, Int, T, Int);
  TWO_FORMS(select, ".int", T, Int, Int);
  CALL2("select.subscript", x[y], T, Int);
  TWO_FORMS(slice, ".Tensor", T, Default<Int>, Default<Maybe<Int>>, Default<Maybe<Int>>, Default<Int>);
  TWO_FORMS(split, ".Tensor", T, Int, Default<Int>);
  TWO_FORMS(split, ".sizes", T, Ints, Default<Int>);
  TWO_FORMS(split_with_sizes, "", T, Ints, Default<Int>);
  TWO_FORMS(chunk, "", T, Int, Default<Int>);
  TWO_FORMS(unbind, ".int", T, Default<Int>);
  TWO_FORMS(diagonal, "", T, Default<Int>, Default<Int>, Default<Int>);
  METHOD(unfold, "", T, Int, Int, Int);
}

void add_copies(Table& table) {
  FUNCTION(cat, "", TensorList, Default<Int>);
  FUNCTION(stack, "", TensorList, Default<Int>);
  METHOD(repeat, "", T, Ints);
  FUNCTION(repeat_interleave, ".Tensor", T, Default<Maybe<Int>>);
  TWO_FORMS(repeat_interleave, ".self_Tensor", T, T, Default<Maybe<Int>>, Default<Maybe<Int>>);
  TWO_FORMS(repeat_interleave, ".self_int", T, Int, Default<Maybe<Int>>, Default<Maybe<Int>>);
  TWO_FORMS(flip, "", T, Ints);
  TWO_FORMS(roll, "", T, Ints, Default<Ints>);
  THREE_FORMS(tril, "", T, Default<Int>);
  THREE_FORMS(triu, "", T, Default<Int>);
  FUNCTION(pixel_shuffle, "", T, Int);
  FUNCTION(pixel_unshuffle, "", T, Int);
  FUNCTION(pad_sequence, "", TensorList, Default<bool>, Default<double>, Default<Text>);
  FUNCTION(constant_pad_nd, "", T, Ints, Default<S>);
  FUNCTION(pad, "", T, Ints, Default<Text>, Default<Maybe<double>>);
}

void add_indexing(Table& table) {
  METHOD(index, ".items", T, Items);
  METHOD(index_put_, ".items", T, Items, T);
  METHOD(index_put_, ".number", T, Items, S);
  TWO_FORMS(index_put, "", T, Items, T, Default<bool>);
  FUNCTION(index_put_, "", T, Items, T, Default<bool>);
  METHOD(index_put_, "", T, Items, T, bool);
  TWO_FORMS(index_select, "", T, Int, T);
  THREE_FORMS(index_add, "", T, Int, T, T, Default<S>);
  TWO_FORMS(gather, "", T, Int, T, Default<bool>);
  TWO_FORMS(take_along_dim, "", T, T, Default<Maybe<Int>>);
  THREE_FORMS(scatter, ".src", T, Int, T, T);
  THREE_FORMS(scatter, ".value", T, Int, T, S);
  THREE_FORMS(scatter, ".value_reduce", T, Int, T, S, Text);
  THREE_FORMS(scatter_add, "", T, Int, T, T);
  THREE_FORMS(scatter_reduce, ".two", T, Int, T, T, Text, Default<bool>);
  TWO_FORMS(masked_select, "", T, T);
  TWO_FORMS(nonzero, "", T);
  FUNCTION(one_hot, "", T, Default<Int>);
  FUNCTION(embedding, "", T, T, Default<Int>, Default<bool>, Default<bool>);
}

}  // namespace

void add_shapes(Table& table) {
  add_views(table);
  add_copies(table);
  add_indexing(table);
}

}  // namespace tenon::cases
