// Brings a convolution's tensors into the layout and dtype that the implicit GEMM reads.

#include "implicit_gemm.h"

namespace tenon::cpu {
namespace {

void forward_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& y) {
    convolve(Images(y), Images(channels_last(input)), Images(channels_last(weight)),
             elements(contiguous(bias)), window, groups);
  });
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
                       const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& dx) {
    convolve_input_grad(Images(dx), Images(channels_last(grad)), Images(channels_last(weight)), window,
                        groups);
  });
}

void weight_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Window& window,
                        int64_t groups) {
  if (grad.numel() == 0) return detail::fill_elements(out, 0);
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& dw) {
    convolve_weight_grad(Images(dw), Images(channels_last(grad)), Images(channels_last(input)), window,
                         groups);
  });
}

}  // namespace

void add_convolution_kernels() {
  op::conv2d.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  op::conv2d_input_grad.add_kernel(kCPU, kComputedInFloat32, input_grad_kernel);
  op::conv2d_weight_grad.add_kernel(kCPU, kComputedInFloat32, weight_grad_kernel);
}

}  // namespace tenon::cpu
