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

template <class... Rest>
using UnaryWith = Op<Tensor(const Tensor&, Rest...)>;
template <class... Rest>
using BinaryWith = Op<Tensor(const Tensor&, const Tensor&, Rest...)>;
using Unary = UnaryWith<>;
using Binary = BinaryWith<>;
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
/// What dropout multiplies the elements that it keeps by.
constexpr double dropout_scale(double p) { return p < 1 ? 1 / (1 - p) : 0; }

#define TENON_UNARY_HANDLES(name, Formula) \
  inline constinit Unary name;             \
  inline constinit Binary name##_backward;
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_HANDLES)
#undef TENON_UNARY_HANDLES
inline constinit Unary silu, gelu, gelu_tanh, log_sigmoid;
inline constinit Binary silu_backward, gelu_backward, gelu_tanh_backward, log_sigmoid_backward;
inline constinit UnaryWith<double> leaky_relu;
inline constinit BinaryWith<double> leaky_relu_backward;
inline constinit UnaryWith<double, double> softplus, clamp, hardtanh;
inline constinit BinaryWith<double, double> softplus_backward, clamp_backward, hardtanh_backward;
inline constinit UnaryWith<double, double, double> elu, nan_to_num;
inline constinit BinaryWith<double, double, double> elu_backward, nan_to_num_backward;

#define TENON_BINARY_HANDLE(name, Formula) inline constinit Binary name;
TENON_FOR_EACH_COMPARISON(TENON_BINARY_HANDLE)
TENON_FOR_EACH_EXACT_OP(TENON_BINARY_HANDLE)
#undef TENON_BINARY_HANDLE
inline constinit BinaryWith<const Scalar&> add, sub;
inline constinit Binary mul, div, trunc_divide, pow, atan2, maximum, minimum, add_relu;
inline constinit BinaryWith<const Tensor&> where, lerp;
inline constinit BinaryWith<const Tensor&, double> addcmul, addcdiv;
inline constinit BinaryWith<const Scalar&> masked_fill;

inline constinit UnaryWith<IntArrayRef, double, bool> variance, deviation;
/// The sum of the squares over a divisor, or the root of that, in the widened dtype. It overflows or
/// underflows only if its result does.
inline constinit UnaryWith<IntArrayRef, bool, double, bool> sum_of_squares;
inline constinit UnaryWith<int64_t> cumsum, cumprod;
inline constinit Op<Tensor(const Tensor&, IntArrayRef, bool)> sum, prod, amax, amin;
inline constinit Op<Tensor(const Tensor&, int64_t)> argmax, argmin, softmax, log_softmax;
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t)> softmax_backward, log_softmax_backward;

inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&)> gather, index_select;
inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&, const Tensor&)> scatter, scatter_add;
inline constinit Op<Tensor(const Tensor&, int64_t, int64_t, bool)> sorted_indices;
inline constinit UnaryWith<int64_t, const Tensor&, const Tensor&, bool> scatter_max, scatter_min;
inline constinit UnaryWith<IntArrayRef> flip;
inline constinit Unary nonzero;
inline constinit BinaryWith<bool> searchsorted;
inline constinit UnaryWith<int64_t> nearest_neighbours;
inline constinit BinaryWith<double> distances;
inline constinit BinaryWith<const Tensor&, const Tensor&, double> distances_backward;
inline constinit UnaryWith<int64_t, int64_t, int64_t> dilated_select;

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
inline constinit Op<TensorTriple(const Tensor&, int64_t, const OptionalTensor&, const OptionalTensor&,
                                 double)>
    group_norm;
using ChannelNormBackward = Op<TensorTriple(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                            const OptionalTensor&, double)>;
inline constinit ChannelNormBackward batch_norm_backward, group_norm_backward;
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
