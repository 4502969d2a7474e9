// Convolution and its two gradients. The three are linear in each tensor, and each one's gradients are the
// other two, so derivatives of any order run on the fast kernels.

#include <atomic>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/support/layer_rules.h"
#include "tenon/cudnn.h"
#include "tenon/spatial.h"

namespace tenon {
namespace {

std::atomic<bool> use_winograd = true;
std::atomic<bool> use_cudnn = true;

DimVector checked_output_sizes(IntArrayRef input, IntArrayRef weight, const Window& window, int64_t groups) {
  TENON_CHECK(input.size() == 4, "the input must be [N,C,H,W], got shape {}", input);
  TENON_CHECK(weight.size() == 4 && weight[2] == window.rows.taps && weight[3] == window.columns.taps &&
                  !window.ceil_mode,
              "the weight must be [K,C,{},{}] to match the window, and the window must not use ceil_mode, "
              "got a weight of shape {}",
              window.rows.taps, window.columns.taps, weight);
  check_groups(input, weight, groups);
  DimVector sizes = window.output_sizes(input);
  sizes[1] = weight[0];
  return sizes;
}

// Each output is the dot product of a filter and a patch, however the kernel comes by it.
double convolution_flops(IntArrayRef output, IntArrayRef weight) {
  return 2 * static_cast<double>(detail::checked_numel(output)) *
         static_cast<double>(detail::checked_numel(weight.slice(1)));
}

// The references multiply by the matrix of all patches: [N, groups, channels x taps, output pixels].
Tensor patches(const Tensor& input, const Window& window, int64_t groups) {
  return op::im2col(widen(input), window).flatten(3).flatten(1, 2).unflatten(1, {groups, -1});
}

// [groups, filters, channels x taps]
Tensor filter_matrix(const Tensor& weight, int64_t groups) {
  return widen(weight).flatten(1).unflatten(0, {groups, -1});
}

// [N, groups, filters, output pixels]
Tensor output_matrix(const Tensor& grad, int64_t groups) {
  return widen(grad).flatten(2).unflatten(1, {groups, -1});
}

void declare_forward() {
  op::conv2d.declare({
      .name = "tenon::conv2d",
      .arguments = {"input", "weight", "bias", "window", "groups"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = conv2d_shape,
      .reference =
          [](const Tensor& input, const Tensor& weight, const OptionalTensor& bias, const Window& window,
             int64_t groups) {
            const Tensor y =
                matmul(filter_matrix(weight, groups), patches(input, window, groups))
                    .reshape(checked_output_sizes(input.sizes(), weight.sizes(), window, groups));
            return (bias.defined() ? y + widen(bias).view({-1, 1, 1}) : y).to(input.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
             const Window& window, int64_t groups) {
            return [convolution = ConvolutionGradient(recorder, input, weight, window, groups)](
                       BackwardPass& pass) { convolution.set(pass, pass.grad()); };
          },
      .flops = conv2d_flops,
  });
}

void declare_input_grad() {
  op::conv2d_input_grad.declare({
      .name = "tenon::conv2d_input_grad",
      .arguments = {"grad", "weight", "input_size", "window", "groups"},
      .shape =
          [](const Tensor& grad, const Tensor& weight, IntArrayRef input_sizes, const Window& window,
             int64_t groups) {
            check_sizes("grad", grad, checked_output_sizes(input_sizes, weight.sizes(), window, groups));
            check_same_dtype("grad", grad, "weight", weight);
            return spec_in_format(input_sizes, grad.dtype(), format_of(grad, weight));
          },
      .reference =
          [](const Tensor& grad, const Tensor& weight, IntArrayRef input_sizes, const Window& window,
             int64_t groups) {
            const Tensor by_tap =
                matmul(filter_matrix(weight, groups).mT(), output_matrix(grad, groups))
                    .reshape({input_sizes[0], input_sizes[1], window.taps(), grad.size(2), grad.size(3)});
            return op::col2im(by_tap, input_sizes, window).to(grad.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
             const Window& window, int64_t groups) {
            return [dy = recorder.save_for(1, grad), w = recorder.save_for(0, weight), window,
                    groups](BackwardPass& pass) {
              if (pass.needs(0)) pass.set(0, op::conv2d(pass.grad(), pass[w], {}, window, groups));
              if (pass.needs(1)) pass.set(1, op::conv2d_weight_grad(pass[dy], pass.grad(), window, groups));
            };
          },
      .flops = [](const Tensor& grad, const Tensor& weight,
                  const auto&...) { return convolution_flops(grad.sizes(), weight.sizes()); },
  });
}

DimVector weight_sizes(const Tensor& grad, const Tensor& input, const Window& window, int64_t groups) {
  return {grad.size(1), input.size(1) / std::max<int64_t>(groups, 1), window.rows.taps, window.columns.taps};
}

void declare_weight_grad() {
  op::conv2d_weight_grad.declare({
      .name = "tenon::conv2d_weight_grad",
      .arguments = {"grad", "input", "window", "groups"},
      .shape =
          [](const Tensor& grad, const Tensor& input, const Window& window, int64_t groups) {
            const DimVector sizes = weight_sizes(grad, input, window, groups);
            check_sizes("grad", grad, checked_output_sizes(input.sizes(), sizes, window, groups));
            check_same_dtype("grad", grad, "input", input);
            return spec_in_format(sizes, grad.dtype(), format_of(grad, input));
          },
      .reference =
          [](const Tensor& grad, const Tensor& input, const Window& window, int64_t groups) {
            const Tensor by_image = matmul(output_matrix(grad, groups), patches(input, window, groups).mT());
            return by_image.sum(0).reshape(weight_sizes(grad, input, window, groups)).to(grad.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& grad, const Tensor& input, const Window& window,
             int64_t groups) {
            return [dy = recorder.save_for(1, grad), x = recorder.save_for(0, input), window,
                    groups](BackwardPass& pass) {
              if (pass.needs(0)) pass.set(0, op::conv2d(pass[x], pass.grad(), {}, window, groups));
              if (pass.needs(1)) {
                pass.set(1,
                         op::conv2d_input_grad(pass[dy], pass.grad(), pass.input_sizes(1), window, groups));
              }
            };
          },
      .flops =
          [](const Tensor& grad, const Tensor& input, const Window& window, int64_t groups) {
            return convolution_flops(grad.sizes(), weight_sizes(grad, input, window, groups));
          },
  });
}

template <class Padding>
Tensor convolve_rows(const Tensor& images, const Tensor& weight, const OptionalTensor& bias,
                     IntArrayRef stride, const Padding& padding, IntArrayRef dilation, int64_t groups) {
  TENON_CHECK(weight.dim() == 3, "the weight must be [K,C,S], got shape {}", weight.sizes());
  return conv2d(images, weight.unsqueeze(2), bias, with_rows(1, "stride", stride), padding,
                with_rows(1, "dilation", dilation), groups);
}

}  // namespace

MemoryFormat format_of(const Tensor& a, const Tensor& b) {
  return a.suggest_memory_format() == MemoryFormat::ChannelsLast ? MemoryFormat::ChannelsLast
                                                                 : b.suggest_memory_format();
}

Window window_of(const Tensor& weight, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  TENON_CHECK(weight.dim() == 4, "the weight must be [K,C,R,S], got shape {}", weight.sizes());
  return Window::from(weight.sizes().slice(2), stride, padding, dilation);
}

TensorSpec conv2d_shape(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                        const Window& window, int64_t groups) {
  const DimVector sizes = checked_output_sizes(input.sizes(), weight.sizes(), window, groups);
  check_same_dtype("input", input, "weight", weight);
  check_same_dtype("input", input, "bias", bias);
  check_sizes("bias", bias, weight.size(0));
  return spec_in_format(sizes, input.dtype(), format_of(input, weight));
}

double conv2d_flops(const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
                    const Window& window, int64_t groups) {
  return convolution_flops(checked_output_sizes(input.sizes(), weight.sizes(), window, groups),
                           weight.sizes());
}

ConvolutionGradient::ConvolutionGradient(Recorder& recorder, const Tensor& input, const Tensor& weight,
                                         const Window& window, int64_t groups)
    : input_(recorder.save_for(1, input)),
      weight_(recorder.save_for(0, weight)),
      format_(format_of(input, weight)),
      input_format_(input.suggest_memory_format()),
      window_(window),
      groups_(groups) {}

void ConvolutionGradient::set(BackwardPass& pass, const Tensor& upstream) const {
  const Tensor grad = upstream.contiguous(format_);
  if (pass.needs(2)) pass.set(2, grad.sum({0, 2, 3}));
  if (pass.needs(1)) pass.set(1, op::conv2d_weight_grad(grad, pass[input_], window_, groups_));
  if (!pass.needs(0)) return;
  // The layers before this one are slow on a gradient that is laid out unlike the tensors that they saved.
  pass.set(0, op::conv2d_input_grad(grad, pass[weight_], pass.input_sizes(0), window_, groups_)
                  .contiguous(input_format_));
}

void set_winograd_enabled(bool enabled) { use_winograd = enabled; }
bool winograd_enabled() { return use_winograd; }
void cuda::set_cudnn_enabled(bool enabled) { use_cudnn = enabled; }
bool cuda::cudnn_enabled() { return use_cudnn; }

void declare_convolution() {
  declare_forward();
  declare_input_grad();
  declare_weight_grad();
  op::conv2d_relu.declare({
      .name = "tenon::conv2d_relu",
      .arguments = {"input", "weight", "bias", "window", "groups"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = conv2d_shape,
      .reference = [](const auto&... arguments) { return op::conv2d(arguments...).relu(); },
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
             const Window& window, int64_t groups) {
            return [convolution = ConvolutionGradient(recorder, input, weight, window, groups),
                    output = recorder.save_output()](BackwardPass& pass) {
              convolution.set(pass, through_activation(pass, op::relu_backward, pass[output]));
            };
          },
      .flops = conv2d_flops,
  });
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_images("conv2d", input, [&](const Tensor& images) {
    return op::conv2d(images, weight, bias, window_of(weight, stride, padding, dilation), groups);
  });
}

Tensor detail::conv2d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                    IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                                    int64_t groups) {
  if (padding == "valid") return conv2d(input, weight, bias, stride, 0, dilation, groups);
  return on_images("conv2d", input, [&](const Tensor& images) {
    Window window = window_of(weight, stride, 0, dilation);
    const Tensor padded = pad_to_same(images, padding, stride, {&window.columns, &window.rows});
    return op::conv2d(padded, weight, bias, window, groups);
  });
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_sequences("conv1d", input, [&](const Tensor& images) {
    return convolve_rows(images, weight, bias, stride, with_rows(0, "padding", padding), dilation, groups);
  });
}

Tensor detail::conv1d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                    IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                                    int64_t groups) {
  return on_sequences("conv1d", input, [&](const Tensor& images) {
    return convolve_rows(images, weight, bias, stride, padding, dilation, groups);
  });
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
                        IntArrayRef dilation) {
  if (const detail::AutocastAs cast(AutocastClass::Lower); cast)
    return conv_transpose2d(cast(input), cast(weight), cast(bias), stride, padding, output_padding, groups,
                            dilation);
  return on_images("conv_transpose2d", input, [&](const Tensor& images) {
    check_transposed(images, weight, bias, groups);
    const Window window = window_of(weight, stride, padding, dilation);
    const auto [x, sizes] =
        as_output_gradient(images, weight.size(1) * groups, {window.rows, window.columns}, output_padding);
    const Tensor y = op::conv2d_input_grad(x, weight, sizes, window, groups);
    if (bias.defined()) y.add_(bias.view({-1, 1, 1}));
    return y;
  });
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
                        IntArrayRef dilation) {
  return on_sequences("conv_transpose1d", input, [&](const Tensor& images) {
    TENON_CHECK(weight.dim() == 3 && weight.size(0) == images.size(1),
                "an input of shape {} takes a weight [{},K,S], got shape {}", input.sizes(), images.size(1),
                weight.sizes());
    return conv_transpose2d(images, weight.unsqueeze(2), bias, with_rows(1, "stride", stride),
                            with_rows(0, "padding", padding), with_rows(0, "output padding", output_padding),
                            groups, with_rows(1, "dilation", dilation));
  });
}

Tensor conv2d_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                   IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_images("conv2d_relu", input, [&](const Tensor& images) {
    return op::conv2d_relu(images, weight, bias, window_of(weight, stride, padding, dilation), groups);
  });
}

}  // namespace tenon
