// The CPU's algorithms for a convolution.
#pragma once

#include "ops/toolkit/cpu/images.h"

namespace tenon::cpu {

/// The shapes and tensors of a convolution. A gradient has the place of the tensor that it is the gradient
/// of. The images have either layout. The filters are KRSC, and their gradient is float32 or float64.
struct Convolution {
  Images output;
  Images input;
  Images filters;
  Window window;
  int64_t groups;

  /// The dtype of the sums, and of the bias.
  Dtype sum() const { return widened(input.dtype); }
};

struct ConvolutionAlgorithm {
  /// `bias` may be null, and `done` empty.
  void (*forward)(const Convolution& convolution, const void* bias, const RowsDone& done);
  void (*input_grad)(const Convolution& convolution);
  /// The batch must not be empty.
  void (*weight_grad)(const Convolution& convolution);
};

/// For any convolution: a matrix product whose left operand is never formed, since the micro-kernel reads the
/// patches straight from the image.
namespace implicit_gemm {
void forward(const Convolution& convolution, const void* bias, const RowsDone& done);
void input_grad(const Convolution& convolution);
void weight_grad(const Convolution& convolution);
}  // namespace implicit_gemm

/// For 3x3 and 5x5 filters; see winograd_transforms.h.
namespace winograd {
/// Whether it applies, and would be faster.
bool suits(const Convolution& convolution);
void forward(const Convolution& convolution, const void* bias, const RowsDone& done);
void input_grad(const Convolution& convolution);
void weight_grad(const Convolution& convolution);
}  // namespace winograd

/// For one filter a channel.
namespace depthwise {
bool suits(const Convolution& convolution);
void forward(const Convolution& convolution, const void* bias, const RowsDone& done);
void input_grad(const Convolution& convolution);
void weight_grad(const Convolution& convolution);
}  // namespace depthwise

/// For 1x1 filters that skip no pixel of channels-last images, whose gradient is a plain matrix product.
namespace pointwise {
bool suits(const Convolution& convolution);
void weight_grad(const Convolution& convolution);
}  // namespace pointwise

/// For filters as large as the unpadded, channels-last input, as where a transposed convolution starts from
/// one pixel. Both gradients are plain matrix products, and pointwise::weight_grad is the other.
namespace whole_image {
bool suits(const Convolution& convolution);
void input_grad(const Convolution& convolution);
}  // namespace whole_image

/// For an input whose channels would leave most of a vector empty.
namespace few_channels {
bool suits(const Convolution& convolution);
void input_grad(const Convolution& convolution);
}  // namespace few_channels

/// Fills `output`, which is contiguous or channels-last, by the best algorithm.
void convolve(const Tensor& output, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Window& window, int64_t groups, const RowsDone& done = {});

}  // namespace tenon::cpu
