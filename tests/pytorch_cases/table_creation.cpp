// Factories, fills, conversions and random operators.

#include "table.h"

namespace tenon::cases {
namespace {

using Options = Default<TensorOptions>;
using Format = Default<Maybe<MemoryFormat>>;
using Gen = Maybe<Generator>;

void add_factories(Table& table) {
  CALL("tensor.reals", tenon::tensor(x.vec(), rest...), ArrayRef<double>, Options);
  CALL("tensor.integers", tenon::tensor(x, rest...), Ints, Options);
  CALL("from_blob", from_blob(x.data_ptr(), x.sizes(), x.strides(), x.options()).clone(), T);
  FUNCTION(empty, ".memory_format", Ints, Options, Format);
  FUNCTION(zeros, "", Ints, Options);
  FUNCTION(ones, "", Ints, Options);
  FUNCTION(full, "", Ints, S, Options);
  FUNCTION(empty_like, "", T, Options, Format);
  FUNCTION(zeros_like, "", T, Options, Format);
  FUNCTION(ones_like, "", T, Options, Format);
  FUNCTION(full_like, "", T, S, Options, Format);
  METHOD(new_empty, "", T, Ints, Options);
  METHOD(new_zeros, "", T, Ints, Options);
  METHOD(new_ones, "", T, Ints, Options);
  METHOD(new_full, "", T, Ints, S, Options);
  FUNCTION(arange, "", S, Options);
  FUNCTION(arange, ".start", S, S, Options);
  FUNCTION(arange, ".start_step", S, S, S, Options);
  FUNCTION(linspace, "", S, S, Int, Options);
  FUNCTION(linspace, ".Tensor_Tensor", T, T, Int, Options);
  FUNCTION(linspace, ".Tensor_Scalar", T, S, Int, Options);
  FUNCTION(linspace, ".Scalar_Tensor", S, T, Int, Options);
  FUNCTION(eye, "", Int, Options);
  FUNCTION(eye, ".m", Int, Int, Options);
}

void add_fills(Table& table) {
  TWO_FORMS(zero_, "", T);
  FUNCTION(fill, ".Scalar", T, S);
  FUNCTION(fill, ".Tensor", T, T);
  TWO_FORMS(fill_, ".Scalar", T, S);
  TWO_FORMS(fill_, ".Tensor", T, T);
  METHOD(copy_, "", T, T, Default<bool>);
  METHOD(type_as, "", T, T);
  TWO_FORMS(clone, "", T, Format);
  METHOD(contiguous, "", T, Default<MemoryFormat>);
  METHOD(to, ".dtype", T, Dtype, Default<bool>, Default<bool>, Format);
}

void add_random(Table& table) {
  FUNCTION(rand, "", Ints, Options);
  FUNCTION(rand, ".generator", Ints, Gen, Options);
  FUNCTION(randn, "", Ints, Options);
  FUNCTION(randn, ".generator", Ints, Gen, Options);
  FUNCTION(rand_like, "", T, Options, Format);
  FUNCTION(rand_like, ".generator", T, Gen, Options, Format);
  FUNCTION(randn_like, "", T, Options, Format);
  FUNCTION(randn_like, ".generator", T, Gen, Options, Format);
  FUNCTION(randint, "", Int, Ints, Options);
  FUNCTION(randint, ".generator", Int, Ints, Gen, Options);
  FUNCTION(randint, ".low", Int, Int, Ints, Options);
  FUNCTION(randint, ".low_generator", Int, Int, Ints, Gen, Options);
  FUNCTION(randperm, "", Int, Options);
  FUNCTION(randperm, ".generator", Int, Gen, Options);
  METHOD(uniform_, "", T, Default<double>, Default<double>, Default<Gen>);
  METHOD(normal_, "", T, Default<double>, Default<double>, Default<Gen>);
  FUNCTION(normal, ".Tensor_float", T, Default<double>, Default<Gen>);
  FUNCTION(normal, ".float_Tensor", double, T, Default<Gen>);
  FUNCTION(normal, ".Tensor_Tensor", T, T, Default<Gen>);
  FUNCTION(normal, ".float_float", double, double, Ints, Default<Gen>, Options);
  TWO_FORMS(bernoulli, "", T, Default<Gen>);
  TWO_FORMS(bernoulli, ".p", T, double, Default<Gen>);
  FUNCTION(bernoulli, ".Tensor", T, T, Default<Gen>);
  METHOD(bernoulli_, ".Tensor", T, T, Default<Gen>);
  METHOD(bernoulli_, ".float", T, Default<double>, Default<Gen>);
  TWO_FORMS(multinomial, "", T, Int, Default<bool>, Default<Gen>);
  FUNCTION(dropout, "", T, double, bool);
  FUNCTION(dropout_, "", T, double, bool);
  CALL("dropout2d", dropout2d(x, {rest...}), T, Default<double>, Default<bool>);
}

}  // namespace

void add_creation(Table& table) {
  add_factories(table);
  add_fills(table);
  add_random(table);
}

}  // namespace tenon::cases
