// Initial values for parameters, under LibTorch's names. Each function writes in place without being
// recorded, and returns its tensor. The result does not depend on the strides, so a KRSC weight needs no
// care.
#pragma once

#include <cstdint>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {
namespace nn::init {

/// What follows a layer, for calculate_gain. Up to kSigmoid the gain is 1.
enum class NonlinearityType : uint8_t {
  kLinear,
  kConv1D,
  kConv2D,
  kConv3D,
  kConvTranspose1D,
  kConvTranspose2D,
  kConvTranspose3D,
  kSigmoid,
  kTanh,
  kReLU,
  kLeakyReLU,
  kSELU,
};
/// Whether the variance is kept in the forward pass or in the backward pass.
enum class FanModeType : uint8_t { kFanIn, kFanOut };

}  // namespace nn::init

using enum nn::init::NonlinearityType;
using enum nn::init::FanModeType;

namespace nn::init {

/// The factor that keeps the variance through that nonlinearity. `param` is a leaky ReLU's slope.
double calculate_gain(NonlinearityType nonlinearity, double param = 0.01);

/// For a weight of shape [out, in, ...]: the inputs of one output, and the outputs of one input.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LibTorch's name
std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor);

/// Fixed values. `eye_` takes any matrix, square or not.
Tensor constant_(const Tensor& tensor, const Scalar& value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor eye_(const Tensor& matrix);

/// These and the rest draw from the default generator.
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// Normal, but within [a, b]. The bounds are values, not multiples of `std`.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2, double b = 2);

/// With a standard deviation of gain / sqrt(fan). `a` is a leaky ReLU's slope.
Tensor kaiming_uniform_(const Tensor& tensor, double a = 0, FanModeType mode = kFanIn,
                        NonlinearityType nonlinearity = kLeakyReLU);
Tensor kaiming_normal_(const Tensor& tensor, double a = 0, FanModeType mode = kFanIn,
                       NonlinearityType nonlinearity = kLeakyReLU);

/// With a standard deviation of gain * sqrt(2 / (fan in + fan out)).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

/// As a matrix of size(0) rows, it gets orthonormal rows, or columns if those are fewer, times `gain`.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

}  // namespace nn::init
}  // namespace tenon
