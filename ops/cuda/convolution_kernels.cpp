// Brings a convolution's tensors into the channels-last layout, and hands them to cuDNN or to our kernels.

#include "bias_activation.h"
#include "convolution.h"
#include "fused_ops.h"
#include "kernel_families.h"
#include "tenon/cudnn.h"

namespace tenon::cuda {
namespace {

using convolution::Pass;

Tensor images_of(const Tensor& tensor) { return channels_last(tensor, tensor.dtype()); }

void run(const convolution::Call& call, const Tensor& bias = {}, bool rectified = false) {
  if (!cudnn_enabled() || !run_in_cudnn(call)) return run_as_products(call, bias, rectified);
  if (!bias.defined() && !rectified) return;
  launch_bias_activation({.formula = rectified ? FormulaId::Relu : FormulaId::Copy,
                          .out = array_of(call.output),
                          .input = array_of(call.output),
                          .bias = array_of(bias),
                          .count = call.output.numel(),
                          .columns = call.output.size(1)});
}

template <bool kRectified>
void forward_kernel(Tensor& out, const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const Window& window, int64_t groups) {
  convolve(out, input, weight, bias, window, groups, kRectified);
}

void input_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
                       const Window& window, int64_t groups) {
  write_staged(out, MemoryFormat::ChannelsLast, out.dtype(), [&](const Tensor& dx) {
    run({Pass::InputGrad, dx, images_of(weight), images_of(grad), window, groups});
  });
}

void weight_grad_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Window& window,
                        int64_t groups) {
  if (grad.numel() == 0) return detail::fill_elements(out, 0);
  write_staged(out, MemoryFormat::ChannelsLast, out.dtype(), [&](const Tensor& dw) {
    run({Pass::WeightGrad, images_of(input), dw, images_of(grad), window, groups});
  });
}

}  // namespace

void convolve(const Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias,
              const Window& window, int64_t groups, bool rectified) {
  write_staged(out, MemoryFormat::ChannelsLast, out.dtype(), [&](const Tensor& y) {
    run({Pass::Forward, images_of(input), images_of(weight), y, window, groups}, contiguous(bias, y.dtype()),
        rectified);
  });
}

void add_convolution_kernels() {
  add_kernel<forward_kernel<false>>(op::conv2d, kFloatingDtypes);
  add_kernel<forward_kernel<true>>(op::conv2d_relu, kFloatingDtypes);
  add_kernel<input_grad_kernel>(op::conv2d_input_grad, kFloatingDtypes);
  add_kernel<weight_grad_kernel>(op::conv2d_weight_grad, kFloatingDtypes);
}

}  // namespace tenon::cuda
