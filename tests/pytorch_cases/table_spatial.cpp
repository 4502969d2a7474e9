// Volumes, grid sampling, patches, and the less common kinds of pooling.

#include <tenon/grid_sample.h>
#include <tenon/spatial.h>
#include <tenon/volumes.h>

#include "table.h"

#define LP_POOL(name)                                         \
  add_overload<T, double, Ints, Default<PerAxis<Int>>, Flag>( \
      table, #name, #name,                                    \
      [](auto&& x, double power, Ints kernel, auto&&... rest) { return name(x, power, kernel, {rest...}); })

namespace tenon::cases {
namespace {

using Flag = Default<bool>;
using Real = Default<double>;
using Sizes = Default<Ints>;
using Bias = Default<Maybe<T>>;
using Scale = Default<Maybe<double>>;

void add_convolutions(Table& table) {
  FUNCTION(conv3d, "", T, T, Bias, Sizes, Sizes, Sizes, Default<Int>);
  FUNCTION(conv3d, ".padding", T, T, Maybe<T>, Ints, Text, Sizes, Default<Int>);
  FUNCTION(conv_transpose1d, "", T, T, Bias, Sizes, Sizes, Sizes, Default<Int>, Sizes);
  FUNCTION(conv_transpose3d, ".input", T, T, Bias, Sizes, Sizes, Sizes, Default<Int>, Sizes);
  FUNCTION(im2col, "", T, Ints, Ints, Ints, Ints);
  FUNCTION(col2im, "", T, Ints, Ints, Ints, Ints, Ints);
}

void add_pooling(Table& table) {
  FUNCTION(max_pool3d, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(avg_pool3d, "", T, Ints, Sizes, Sizes, Flag, Flag, Default<Maybe<Int>>);
  FUNCTION(adaptive_avg_pool3d, "", T, Ints);
  FUNCTION(max_pool1d_with_indices, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(max_pool2d_with_indices, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(max_pool3d_with_indices, "", T, Ints, Sizes, Sizes, Sizes, Flag);
  FUNCTION(adaptive_max_pool1d, "", T, Ints);
  FUNCTION(adaptive_max_pool2d, "", T, Ints);
  FUNCTION(adaptive_max_pool3d, "", T, Ints);
  FUNCTION(fractional_max_pool2d, "", T, Ints, Ints, T);
  FUNCTION(fractional_max_pool3d, "", T, Ints, Ints, T);
  FUNCTION(max_unpool1d, "", T, T, Ints);
  FUNCTION(max_unpool2d, "", T, T, Ints);
  FUNCTION(max_unpool3d, "", T, T, Ints, Ints, Ints);
  LP_POOL(lp_pool1d);
  LP_POOL(lp_pool2d);
  LP_POOL(lp_pool3d);
}

void add_resampling(Table& table) {
  FUNCTION(upsample_nearest3d, "", T, Ints, Scale, Scale, Scale);
  FUNCTION(upsample_nearest3d, ".vec", T, OptionalIntArrayRef, Maybe<ArrayRef<double>>);
  FUNCTION(upsample_trilinear3d, "", T, Ints, bool, Scale, Scale, Scale);
  FUNCTION(upsample_trilinear3d, ".vec", T, OptionalIntArrayRef, bool, Maybe<ArrayRef<double>>);
  CALL2("grid_sample", grid_sample(x, y, {rest...}), T, T, Default<std::string>, Default<std::string>, Flag);
  FUNCTION(grid_sampler, "", T, T, Int, Int, bool);
  CALL2("affine_grid", affine_grid(x, y, {rest...}), T, Ints, Flag);
  FUNCTION(affine_grid_generator, "", T, Ints, bool);
}

void add_channels(Table& table) {
  CALL2("local_response_norm", local_response_norm(x, y, {rest...}), T, Int, Real, Real, Real);
  FUNCTION(channel_shuffle, "", T, Int);
  CALL("dropout1d", dropout1d(x, {rest...}), T, Real, Flag);
  CALL("dropout3d", dropout3d(x, {rest...}), T, Real, Flag);
}

}  // namespace

void add_spatial(Table& table) {
  for (const auto add : {add_convolutions, add_pooling, add_resampling, add_channels}) add(table);
}

}  // namespace tenon::cases
