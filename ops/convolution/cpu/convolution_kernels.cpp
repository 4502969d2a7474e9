// Brings a convolution's tensors into the layout and dtype that the algorithms read, and picks one.

#include "convolution.h"
#include "ops/convolution/ops.h"
#include "ops/pointwise/cpu/formula_loops.h"

namespace tenon::cpu {
namespace {

ConvolutionAlgorithm algorithm_for(const Convolution& convolution) {
  if (depthwise::suits(convolution))
    return {depthwise::forward, depthwise::input_grad, depthwise::weight_grad};
  if (whole_image::suits(convolution))
    return {implicit_gemm::forward, whole_image::input_grad, pointwise::weight_grad};
  if (winograd::suits(convolution)) return {winograd::forward, winograd::input_grad, winograd::weight_grad};
  return {implicit_gemm::forward,
          few_channels::suits(convolution) ? few_channels::input_grad : implicit_gemm::input_grad,
          pointwise::suits(convolution) ? pointwise::weight_grad : implicit_gemm::weight_grad};
}

void forward_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32,
               [&](const Tensor& y) { convolve(y, input, weight, bias, window, groups); });
}

void forward_relu_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& y) {
    const Images images(y);
    convolve(y, input, weight, bias, window, groups, [&images](Span rows, Span channels) {
      const bool whole = channels.size() == images.channels;
      const int64_t pixels = rows.size() * images.width;
      for (int64_t run = 0; run < (whole ? 1 : pixels); ++run) {
        float* values = images.pixel(0, rows.begin, run) + channels.begin;
        apply_formula(FormulaId::Relu, values, values, (whole ? pixels : 1) * channels.size());
      }
    });
  });
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
                       const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& dx) {
    const Tensor dy = channels_last(grad);
    const Tensor w = channels_last(weight);
    const Convolution convolution{Images(dy), Images(dx), Images(w), window, groups};
    algorithm_for(convolution).input_grad(convolution);
  });
}

void weight_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Window& window,
                        int64_t groups) {
  if (grad.numel() == 0) return detail::fill_elements(out, 0);
  write_staged(out, MemoryFormat::ChannelsLast, kFloat32, [&](const Tensor& dw) {
    const Tensor dy = channels_last(grad);
    const Tensor x = channels_last(input);
    const Convolution convolution{Images(dy), Images(x), Images(dw), window, groups};
    algorithm_for(convolution).weight_grad(convolution);
  });
}

}  // namespace

void convolve(const Tensor& output, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Window& window, int64_t groups, const RowsDone& done) {
  const Tensor x = channels_last(input);
  const Tensor w = channels_last(weight);
  const Convolution convolution{Images(output), Images(x), Images(w), window, groups};
  algorithm_for(convolution).forward(convolution, elements(contiguous(bias)), done);
}

void add_convolution_kernels() {
  op::conv2d.add_kernel(kCPU, kComputedInFloat32, forward_kernel);
  op::conv2d_relu.add_kernel(kCPU, kComputedInFloat32, forward_relu_kernel);
  op::conv2d_input_grad.add_kernel(kCPU, kComputedInFloat32, input_grad_kernel);
  op::conv2d_weight_grad.add_kernel(kCPU, kComputedInFloat32, weight_grad_kernel);
}

}  // namespace tenon::cpu
