// Brings a convolution's filters into the layout that the algorithms read, and picks one.

#include "convolution.h"
#include "ops/convolution/ops.h"
#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/toolkit/cpu/gemm/tile.h"

namespace tenon::cpu {
namespace {

ConvolutionAlgorithm algorithm_for(const Convolution& convolution) {
  if (depthwise::suits(convolution))
    return {depthwise::forward, depthwise::input_grad, depthwise::weight_grad};
  if (whole_image::suits(convolution))
    return {implicit_gemm::forward, whole_image::input_grad, pointwise::weight_grad};
  if (winograd::suits(convolution)) {
    // The weights' gradient transforms both operands, and loses to multiplying in pairs.
    const bool in_pairs = tile_kernels(convolution.input.dtype).group > 1 && convolution.input.count > 1;
    return {winograd::forward, winograd::input_grad,
            in_pairs ? implicit_gemm::weight_grad : winograd::weight_grad};
  }
  return {implicit_gemm::forward,
          few_channels::suits(convolution) ? few_channels::input_grad : implicit_gemm::input_grad,
          pointwise::suits(convolution) ? pointwise::weight_grad : implicit_gemm::weight_grad};
}

// Filters as large as the image make the gradients plain products, but only with the channels last.
bool covers_image(const Tensor& grad) { return grad.size(2) * grad.size(3) == 1; }

void forward_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const Window& window, int64_t groups) {
  convolve(out, input, weight, bias, window, groups);
}

void rectify(const Images& part, Span rows, Span channels) {
  const bool whole = channels.size() == part.channels;
  const int64_t pixels = rows.size() * part.width;
  for (int64_t run = 0; run < (whole ? 1 : pixels); ++run) {
    char* values = part.pixels(0, rows.begin, run).from(0, channels.begin).data;
    apply_formula(FormulaId::Relu, part.dtype, values, values, (whole ? pixels : 1) * channels.size());
  }
}

void forward_relu_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const Window& window, int64_t groups) {
  convolve(out, input, weight, bias, window, groups, rectify);
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
                       const Window& window, int64_t groups) {
  const MemoryFormat format = covers_image(grad) ? MemoryFormat::ChannelsLast : out.suggest_memory_format();
  write_staged(out, format, out.dtype(), [&](const Tensor& dx) {
    const Tensor dy = dense_images(grad);
    const Tensor w = channels_last(weight, weight.dtype());
    const Convolution convolution{Images(dy), Images(dx), Images(w), window, groups};
    algorithm_for(convolution).input_grad(convolution);
  });
}

void weight_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Window& window,
                        int64_t groups) {
  if (grad.numel() == 0) return detail::fill_elements(out, 0);
  write_staged(out, MemoryFormat::ChannelsLast, widened(out.dtype()), [&](const Tensor& dw) {
    const Tensor dy = dense_images(grad);
    const Tensor x = covers_image(grad) ? channels_last(input, input.dtype()) : dense_images(input);
    const Convolution convolution{Images(dy), Images(x), Images(dw), window, groups};
    algorithm_for(convolution).weight_grad(convolution);
  });
}

}  // namespace

void convolve(const Tensor& output, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Window& window, int64_t groups, const RowsDone& done) {
  if (output.numel() == 0) return;
  const Tensor x = dense_images(input);
  const Tensor w = channels_last(weight, weight.dtype());
  const Convolution convolution{Images(output), Images(x), Images(w), window, groups};
  algorithm_for(convolution).forward(convolution, elements<char>(contiguous(bias, convolution.sum())), done);
}

void add_convolution_kernels() {
  op::conv2d.add_kernel(kCPU, kFloatingDtypes, forward_kernel);
  op::conv2d_relu.add_kernel(kCPU, kFloatingDtypes, forward_relu_kernel);
  op::conv2d_input_grad.add_kernel(kCPU, kFloatingDtypes, input_grad_kernel);
  op::conv2d_weight_grad.add_kernel(kCPU, kFloatingDtypes, weight_grad_kernel);
}

}  // namespace tenon::cpu
