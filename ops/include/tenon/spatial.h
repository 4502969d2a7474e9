// The less common layers for sequences, images and volumes. Shapes and arguments are as in layers.h and
// volumes.h.
#pragma once

#include <tuple>
#include <vector>

#include "tenon/layers.h"
#include "tenon/resize.h"

namespace tenon {

/// Computes the transposed convolution of `input` [N,C,L] with `weight` [C, K / groups, S].
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                        IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef output_padding = 0,
                        int64_t groups = 1, IntArrayRef dilation = 1);

/// Max pooling that also returns the position of each maximum within its flattened channel, as int64. The
/// position is -1 for a dilated window that holds nothing but padding.
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride = {}, IntArrayRef padding = 0,
                                                   IntArrayRef dilation = 1, bool ceil_mode = false);
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride = {}, IntArrayRef padding = 0,
                                                   IntArrayRef dilation = 1, bool ceil_mode = false);
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride = {}, IntArrayRef padding = 0,
                                                   IntArrayRef dilation = 1, bool ceil_mode = false);

/// Max pooling over windows that are chosen so that the result has the spatial sizes `output_size`. These
/// return the maxima and their positions.
std::tuple<Tensor, Tensor> adaptive_max_pool1d(const Tensor& self, IntArrayRef output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool2d(const Tensor& self, IntArrayRef output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool3d(const Tensor& self, IntArrayRef output_size);

/// Max pooling with uneven strides, which give the spatial sizes `output_size`. `random_samples` holds the
/// phase of the strides, from 0 to 1, for each channel and axis. It is [N,C,2] for the width and the height,
/// or [N,C,3] for the depth, the height and the width. These return the maxima and their positions.
std::tuple<Tensor, Tensor> fractional_max_pool2d(const Tensor& self, IntArrayRef kernel_size,
                                                 IntArrayRef output_size, const Tensor& random_samples);
std::tuple<Tensor, Tensor> fractional_max_pool3d(const Tensor& self, IntArrayRef kernel_size,
                                                 IntArrayRef output_size, const Tensor& random_samples);

/// Put the values of `self` at the positions `indices` that max pooling gave, in zeros with the spatial sizes
/// `output_size`. As in LibTorch, `stride` and `padding` are checked but do not affect the result.
Tensor max_unpool1d(const Tensor& self, const Tensor& indices, IntArrayRef output_size);
Tensor max_unpool2d(const Tensor& self, const Tensor& indices, IntArrayRef output_size);
Tensor max_unpool3d(const Tensor& self, const Tensor& indices, IntArrayRef output_size, IntArrayRef stride,
                    IntArrayRef padding);

/// The stride defaults to the kernel's size.
struct LPPoolFuncOptions {
  PerAxis<int64_t> stride = {};
  bool ceil_mode = false;
};

/// Raise each element to the power `norm_type`, sum each window, and take the `norm_type`-th root.
Tensor lp_pool1d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options = {});
Tensor lp_pool2d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options = {});
Tensor lp_pool3d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 const LPPoolFuncOptions& options = {});

/// Copies each window of `self` [N,C,H,W] into a column, and returns [N, C * R * S, windows]. This is
/// Python's `nn.functional.unfold`.
Tensor im2col(const Tensor& self, IntArrayRef kernel_size, IntArrayRef dilation, IntArrayRef padding,
              IntArrayRef stride);
/// Adds each column of `self` [N, C * R * S, windows] to its window of images whose height and width are
/// `output_size`. This is Python's `nn.functional.fold`.
Tensor col2im(const Tensor& self, IntArrayRef output_size, IntArrayRef kernel_size, IntArrayRef dilation,
              IntArrayRef padding, IntArrayRef stride);

struct LocalResponseNormFuncOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// Divides `input` [N,C,...] by (k + alpha * m) ^ beta, where m is the mean square over `size` neighbouring
/// channels.
Tensor local_response_norm(const Tensor& input, int64_t size,
                           const LocalResponseNormFuncOptions& options = {});

/// Splits the channels of `self` [N,C,...] into `groups` groups, and interleaves those.
Tensor channel_shuffle(const Tensor& self, int64_t groups);

using Dropout1dFuncOptions = Dropout2dFuncOptions;

/// Zeroes whole channels of `input` [N,C,L] or [C,L] with probability `p`, and scales the rest by 1 / (1 -
/// p).
Tensor dropout1d(const Tensor& input, const Dropout1dFuncOptions& options = {});

}  // namespace tenon
