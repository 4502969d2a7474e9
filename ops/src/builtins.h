// The handles of the built-in operators that have kernels. Each family's file declares them, and each back
// end adds its kernels. Operators that are only compositions keep their handles in their own files.
#pragma once

#include <tuple>

#include "tenon/op.h"
#include "tenon/ops.h"

namespace tenon {

struct AxisMap;
struct Window;

namespace op {

using Unary = Op<Tensor(const Tensor&)>;
using Binary = Op<Tensor(const Tensor&, const Tensor&)>;
using TensorPair = std::tuple<Tensor, Tensor>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

// Every back end gets kernels for these three from its Backend::copy and Backend::fill.
inline constinit Binary copy;
inline constinit Op<Tensor(const Tensor&, Device, Dtype, MemoryFormat)> convert;
inline constinit Op<Tensor(const Tensor&, const Scalar&)> fill;
inline constinit Op<Tensor(const Scalar&, const Scalar&, const Scalar&, Device, Dtype)> arange;

inline constinit Op<Tensor(const Tensor&, double, double, RandomStream)> uniform, normal;
inline constinit Op<Tensor(const Tensor&, int64_t, int64_t, RandomStream)> random_integers;
inline constinit Op<Tensor(const Tensor&, double, RandomStream)> dropout;

#define TENON_UNARY_HANDLES(name, Formula) \
  inline constinit Unary name;             \
  inline constinit Binary name##_backward;
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_HANDLES)
#undef TENON_UNARY_HANDLES
#define TENON_COMPARISON_HANDLE(name, Formula) inline constinit Binary name;
TENON_FOR_EACH_COMPARISON(TENON_COMPARISON_HANDLE)
#undef TENON_COMPARISON_HANDLE
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Scalar&)> add, sub;
inline constinit Binary mul, div, pow, maximum, minimum;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&)> where;

inline constinit Op<Tensor(const Tensor&, IntArrayRef, bool)> sum, amax, amin;
inline constinit Op<Tensor(const Tensor&, int64_t)> argmax, argmin, softmax, log_softmax;
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t)> softmax_backward, log_softmax_backward;

inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&)> gather, index_select;
inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&, const Tensor&)> scatter, scatter_add;
inline constinit Op<Tensor(const Tensor&, int64_t, int64_t, bool)> sorted_indices;
inline constinit Unary nonzero;

inline constinit Binary mm, bmm;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const OptionalTensor&)> linear;

inline constinit Op<Tensor(const Tensor&, const Tensor&, const OptionalTensor&, const Window&, int64_t)>
    conv2d;
inline constinit Op<Tensor(const Tensor&, const Tensor&, IntArrayRef, const Window&, int64_t)>
    conv2d_input_grad;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Window&, int64_t)> conv2d_weight_grad;
inline constinit Op<TensorPair(const Tensor&, const Window&)> max_pool2d;
inline constinit Op<Tensor(const Tensor&, const Tensor&, IntArrayRef, const Window&)> max_pool2d_backward;
inline constinit Op<Tensor(const Tensor&, const AxisMap&, const AxisMap&)> resample2d;

inline constinit Op<TensorTriple(const Tensor&, const OptionalTensor&, const OptionalTensor&, double)>
    batch_norm_training;
inline constinit Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                 const OptionalTensor&, double)>
    batch_norm_backward;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const Tensor&, const OptionalTensor&,
                           const OptionalTensor&, double)>
    batch_norm_inference;

using RowNorm = Op<Tensor(const Tensor&, int64_t, const OptionalTensor&, const OptionalTensor&, double)>;
using RowNormBackward =
    Op<std::vector<Tensor>(const Tensor&, const Tensor&, int64_t, const OptionalTensor&, double, bool)>;
inline constinit RowNorm layer_norm, rms_norm;
inline constinit RowNormBackward layer_norm_backward, rms_norm_backward;

inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t, int64_t, bool)> embedding_backward;

inline constinit Op<TensorPair(const Tensor&, const Tensor&, const OptionalTensor&, int64_t)> nll_terms;

}  // namespace op
}  // namespace tenon
