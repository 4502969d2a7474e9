// Brings a convolution's tensors into the channels-last layout, and hands them to cuDNN or to our kernels.

#include "convolution.h"
#include "ops/convolution/ops.h"
#include "ops/cuda_backend/cudnn_api.h"
#include "tenon/cudnn.h"

namespace tenon::cuda {
namespace {

using convolution::Pass;

Tensor images_of(const Tensor& tensor) { return channels_last(tensor, tensor.dtype()); }

// Measured on Hopper, cuDNN wins wherever it can use tensor cores. In plain float32 it wins only for
// depthwise filters, and where a few outputs with long sums would give Tenon's kernel too few blocks.
bool suits_cudnn(const convolution::Call& call) {
  const Dtype dtype = call.input.dtype();
  if (dtype != kFloat32) return dtype != kFloat64;
  const bool has_few_long_sums =
      call.output.numel() < (1 << 17) && call.weight.numel() >= 1024 * call.weight.size(0);
  return allows_tf32() || call.is_depthwise() || has_few_long_sums;
}

// cuDNN leaves the bias and the ReLU to passes of their own.
bool try_cudnn(const convolution::Call& call, const Tensor& bias, bool rectified) {
  if (!cudnn_enabled() || !suits_cudnn(call) || !has_cudnn()) return false;
  const Tensor by_channel = bias.defined() ? bias.view({-1, 1, 1}) : Tensor();
  // A 16-bit result starts as the bias, so that the sum is rounded only once.
  const bool starts_with_bias = bias.defined() && bias.element_size() == 2;
  if (starts_with_bias) convert(call.output, by_channel);
  if (!run_in_cudnn(call, starts_with_bias)) return false;
  if (bias.defined() && !starts_with_bias) {
    apply_formula(rectified ? FormulaId::AddRelu : FormulaId::Add, call.output, {&call.output, &by_channel});
  } else if (rectified) {
    apply_formula(FormulaId::Relu, call.output, &call.output);
  }
  return true;
}

void run(const convolution::Call& call, const Tensor& bias = {}, bool rectified = false) {
  if (!try_cudnn(call, bias, rectified)) run_as_products(call, bias, rectified);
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
