// The operators that a back end gives kernels. All others are composed from them. docs/backends.md says what
// each must compute.
#pragma once

#include "tenon/op.h"

namespace tenon::primitives {

/// The signatures that several primitives share.
using Unary = Op<Tensor(const Tensor&)>;
using Binary = Op<Tensor(const Tensor&, const Tensor&)>;
using Random = Op<Tensor(const Tensor& self, double, double, RandomStream)>;
using Reducing = Op<Tensor(const Tensor& self, IntArrayRef dims, bool keepdim)>;
using Position = Op<Tensor(const Tensor& self, int64_t dim)>;
using Scatter = Op<Tensor(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src)>;

/// Making values.
extern const Op<Tensor(const Scalar& start, const Scalar& end, const Scalar& step, Device, Dtype)>& arange;
extern const Random &uniform, &normal;
extern const Op<Tensor(const Tensor& self, int64_t low, int64_t high, RandomStream)>& random_integers;

/// Element by element.
extern const Unary &exp, &expm1, &log, &log1p, &sqrt, &sin, &cos, &tanh, &erf, &floor;
extern const Op<Tensor(const Tensor& self, const Tensor& other, const Scalar& alpha)>& add;
extern const Binary &mul, &div, &trunc_divide, &fmod, &pow, &atan2, &bitwise_and, &eq, &lt, &le;
extern const Op<Tensor(const Tensor& condition, const Tensor& self, const Tensor& other)>& where;

/// Along dimensions. The Position operators keep theirs, with size 1.
extern const Reducing &sum, &amax, &amin;
extern const Position &argmax, &argmin;
extern const Op<Tensor(const Tensor& self, int64_t k, int64_t dim, bool descending)>& sorted_indices;
/// Reading and writing by index.
extern const Op<Tensor(const Tensor& self, int64_t dim, const Tensor& index)>& gather;
extern const Scatter &scatter, &scatter_add;
/// The one product, from which all others are composed.
extern const Binary& bmm;

}  // namespace tenon::primitives
