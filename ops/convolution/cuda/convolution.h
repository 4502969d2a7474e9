// The host's side of convolution, and of the layers that are built on it.
#pragma once

#include "launchers.h"
#include "ops/support/window.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace convolution {

/// Three channels-last tensors of one dtype, none of them empty. In a backward pass `output` is the given
/// gradient, and `input` or `weight` takes the result.
struct Call {
  Pass pass;
  Tensor input;
  Tensor weight;
  Tensor output;
  Window window;
  int64_t groups;

  bool is_depthwise() const { return groups > 1 && weight.size(1) == 1; }
};

/// The forward can add a contiguous bias and apply a ReLU.
void run_as_products(const Call& call, const Tensor& bias, bool rectified);

/// Adds to the result if `accumulates`. Returns false, with nothing computed, if cuDNN refuses or has no
/// deterministic algorithm.
bool run_in_cudnn(const Call& call, bool accumulates);

}  // namespace convolution

/// The forward pass, for tensors of any layout.
void convolve(const Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Window& window, int64_t groups, bool rectified);

}  // namespace tenon::cuda
