// Products, layers and losses. Filling an options struct by position checks its order and defaults.

#include "table.h"

#define LOSS(name, ...) CALL2(#name, name(x, y, {rest...}), T, T, __VA_ARGS__)

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using Real = Default<double>;
using Sizes = Default<Ints>;
using Weight = Default<Maybe<T>>;
using Reduce = Default<Reduction>;
using Scale = Default<Maybe<double>>;

void add_products(Table& table) {
  TWO_FORMS(matmul, "", T, T);
  TWO_FORMS(mm, "", T, T);
  TWO_FORMS(bmm, "", T, T);
  TWO_FORMS(dot, "", T, T);
  TWO_FORMS(outer, "", T, T);
  THREE_FORMS(addmm, "", T, T, T, Default<S>, Default<S>);
  THREE_FORMS(baddbmm, "", T, T, T, Default<S>, Default<S>);
  FUNCTION(linear, "", T, T, Weight);
  FUNCTION(scaled_dot_product_attention, "", T, T, T, Weight, Real, Flag, Scale, Flag);
  FUNCTION(einsum, "", Text, TensorList, Default<OptionalIntArrayRef>);
}

void add_windows(Table& table) {
  FUNCTION(conv1d, "", T, T, Weight, Sizes, Sizes, Sizes, Default<Int>);
  FUNCTION(conv1d, ".padding", T, T, Maybe<T>, Ints, Text, Sizes, Default<Int>);
  FUNCTION(conv2d, "", T, T, Weight, Sizes, Sizes, Sizes, Default<Int>);
  FUNCTION(conv2d, ".padding", T, T, Maybe<T>, Ints, Text, Sizes, Default<Int>);
  FUNCTION(conv_transpose2d, ".input", T, T, Weight, Sizes, Sizes, Sizes, Default<Int>, Sizes);
  FUNCTION(max_pool1d, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(max_pool2d, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(avg_pool1d, "", T, Ints, Sizes, Sizes, Flag, Flag);
  FUNCTION(avg_pool2d, "", T, Ints, Sizes, Sizes, Flag, Flag, Default<Maybe<Int>>);
  FUNCTION(adaptive_avg_pool1d, "", T, Ints);
  FUNCTION(adaptive_avg_pool2d, "", T, Ints);
  FUNCTION(upsample_nearest2d, "", T, Ints, Scale, Scale);
  FUNCTION(upsample_nearest2d, ".vec", T, OptionalIntArrayRef, Maybe<ArrayRef<double>>);
  FUNCTION(upsample_bilinear2d, "", T, Ints, bool, Scale, Scale);
  FUNCTION(upsample_bilinear2d, ".vec", T, OptionalIntArrayRef, bool, Maybe<ArrayRef<double>>);
  CALL("interpolate", interpolate(x, {rest...}), T, PerAxis<Int>, Default<PerAxis<double>>,
       Default<std::string>, Default<Maybe<bool>>, Default<Maybe<bool>>, Flag);
}

void add_norms(Table& table) {
  const auto batch = [](auto&& x, auto&& mean, auto&& var, auto&&... rest) {
    return batch_norm(x, mean, var, {rest...});
  };
  add_overload<T, Maybe<T>, Maybe<T>, Weight, Weight, Flag, Real, Real>(table, "batch_norm", "batch_norm",
                                                                        batch);
  CALL("instance_norm", instance_norm(x, {rest...}), T, Weight, Weight, Weight, Weight, Flag, Real, Real);
  FUNCTION(layer_norm, "", T, Ints, Weight, Weight, Real, Flag);
  FUNCTION(group_norm, "", T, Int, Weight, Weight, Real, Flag);
  FUNCTION(rms_norm, "", T, Ints, Weight, Default<Maybe<double>>);
}

void add_losses(Table& table) {
  LOSS(nll_loss, Weight, Default<Int>, Reduce);
  LOSS(cross_entropy, Weight, Default<Int>, Reduce, Real);
  LOSS(mse_loss, Reduce, Weight);
  LOSS(l1_loss, Reduce, Weight);
  LOSS(smooth_l1_loss, Reduce, Real);
  LOSS(huber_loss, Reduce, Real, Weight);
  LOSS(binary_cross_entropy, Weight, Reduce);
  LOSS(binary_cross_entropy_with_logits, Weight, Reduce, Weight);
  LOSS(kl_div, Reduce, Flag);
}

}  // namespace

void add_layers(Table& table) {
  for (const auto add : {add_products, add_windows, add_norms, add_losses, add_spatial}) add(table);
}

}  // namespace tenon::cases
