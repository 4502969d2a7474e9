// Functions that initialise parameters, with LibTorch's names. Each function writes in place, is not recorded
// by autograd, and returns its tensor. The values do not depend on the tensor's strides, so a channels-last
// weight needs no special handling.
#pragma once

#include <cstdint>
#include <tuple>

#include "tenon/tensor.h"

namespace tenon {
namespace nn::init {

/// The nonlinearity that follows a layer, for calculate_gain. The gain is 1 for kLinear, the
/// convolutions and kSigmoid.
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
/// kFanIn preserves the variance in the forward pass, and kFanOut preserves it in the backward pass.
enum class FanModeType : uint8_t { kFanIn, kFanOut };

}  // namespace nn::init

using enum nn::init::NonlinearityType;
using enum nn::init::FanModeType;

namespace nn::init {

/// Returns the factor that preserves the variance through `nonlinearity`. `param` is a leaky ReLU's slope.
double calculate_gain(NonlinearityType nonlinearity, double param = 0.01);

/// Returns the fan in and the fan out of a weight [out, in, ...], which are `in` and `out` times the product
/// of the remaining sizes.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LibTorch's name
std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor);

/// Fill the tensor with fixed values. `eye_` accepts any matrix, square or not.
Tensor constant_(const Tensor& tensor, const Scalar& value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor eye_(const Tensor& matrix);

/// Fill the tensor with random values. All the random initialisers draw from the default generator.
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// Draws from a normal distribution truncated to [a, b]. The bounds are values, not multiples of `std`.
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2, double b = 2);

/// Kaiming (He) initialisation, with a standard deviation of gain / sqrt(fan). `a` is a leaky ReLU's slope.
Tensor kaiming_uniform_(const Tensor& tensor, double a = 0, FanModeType mode = kFanIn,
                        NonlinearityType nonlinearity = kLeakyReLU);
Tensor kaiming_normal_(const Tensor& tensor, double a = 0, FanModeType mode = kFanIn,
                       NonlinearityType nonlinearity = kLeakyReLU);

/// Xavier (Glorot) initialisation, with a standard deviation of gain * sqrt(2 / (fan in + fan out)).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);

/// Fills the tensor, viewed as a matrix with size(0) rows, with a random orthogonal matrix times `gain`. The
/// rows are orthonormal, or the columns are if there are fewer columns than rows.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

}  // namespace nn::init
}  // namespace tenon
