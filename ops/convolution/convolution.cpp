// Convolution and its two gradients. The three are linear in each tensor, and each one's gradients are the
// other two, so derivatives of any order run on the fast kernels.

#include <atomic>

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/pointwise/ops.h"
#include "ops/support/layer_rules.h"
#include "tenon/cudnn.h"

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
  TENON_CHECK(groups > 0 && weight[0] >= groups && weight[0] % groups == 0,
              "the {} filters of a weight of shape {} do not divide into {} groups", weight[0], weight,
              groups);
  TENON_CHECK(input[1] == weight[1] * groups,
              "a weight of shape {} with groups = {} takes {} channels, but the input has shape {}", weight,
              groups, weight[1] * groups, input);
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
  const DimVector out = window.output_sizes(input.sizes());
  const Tensor all = zeros({out[0], out[1], window.taps(), out[2], out[3]}, widen(input).options());
  for_each_tap(window, input, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
    outputs(all.select(2, tap)).copy_(inputs);
  });
  return all.view({out[0], groups, out[1] / groups * window.taps(), out[2] * out[3]});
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
            const Tensor dx = by_tap.new_zeros(input_sizes);
            for_each_tap(window, dx, [&](int64_t tap, const Tensor& inputs, const RegionOf& outputs) {
              inputs.add_(outputs(by_tap.select(2, tap)));
            });
            return dx.to(grad.dtype());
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

int64_t transposed_size(const WindowAxis& axis, int64_t input_size, int64_t output_padding) {
  TENON_CHECK(output_padding >= 0 && output_padding < std::max(axis.stride, axis.dilation),
              "the output padding must be from 0 to one less than the larger of the stride {} and the "
              "dilation {}, got {}",
              axis.stride, axis.dilation, output_padding);
  TENON_CHECK(input_size > 0 && input_size <= INT32_MAX,
              "each spatial size of the input must be from 1 to {}, got {}", INT32_MAX, input_size);
  const int64_t size = (input_size - 1) * axis.stride - 2 * axis.padding + axis.reach() + output_padding;
  TENON_CHECK(
      size > 0,
      "the padding {} leaves an output of size {}, but the output size must be positive; use less padding",
      axis.padding, size);
  return size;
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
    TENON_CHECK(padding == "same", "the padding must be 'valid' or 'same', got '{}'", padding);
    Window window = window_of(weight, stride, 0, dilation);
    TENON_CHECK(window.rows.stride == 1 && window.columns.stride == 1,
                "padding 'same' needs stride 1, got {}", stride);
    const int64_t rows = window.rows.reach() - 1;
    const int64_t columns = window.columns.reach() - 1;
    window.rows.padding = rows / 2;
    window.columns.padding = columns / 2;
    // An odd amount puts its extra row or column at the end.
    const bool even = rows % 2 == 0 && columns % 2 == 0;
    return op::conv2d(even ? images : constant_pad_nd(images, {0, columns % 2, 0, rows % 2}), weight, bias,
                      window, groups);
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
    TENON_CHECK(weight.dim() == 4 && weight.size(0) == images.size(1),
                "an input of shape {} takes a weight [{},K,R,S], got shape {}", input.sizes(), images.size(1),
                weight.sizes());
    TENON_CHECK(groups > 0 && images.size(1) % groups == 0,
                "the input's {} channels do not divide into {} groups", images.size(1), groups);
    TENON_CHECK(output_padding.size() == 1 || output_padding.size() == 2,
                "the output padding must be one number or two, got {}", output_padding);
    check_same_dtype("input", input, "weight", weight);
    check_same_dtype("input", input, "bias", bias);
    check_sizes("bias", bias, weight.size(1) * groups);
    const Window window = window_of(weight, stride, padding, dilation);
    const DimVector sizes = {images.size(0), weight.size(1) * groups,
                             transposed_size(window.rows, images.size(2), output_padding.front()),
                             transposed_size(window.columns, images.size(3), output_padding.back())};
    // Output padding of a whole stride or more belongs to windows beyond the input, which count as zeros.
    const int64_t rows = output_padding.front() / window.rows.stride;
    const int64_t columns = output_padding.back() / window.columns.stride;
    const Tensor x = rows + columns == 0 ? images : constant_pad_nd(images, {0, columns, 0, rows});
    const Tensor y = op::conv2d_input_grad(x, weight, sizes, window, groups);
    if (bias.defined()) y.add_(bias.view({-1, 1, 1}));
    return y;
  });
}

Tensor conv2d_relu(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
                   IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_images("conv2d_relu", input, [&](const Tensor& images) {
    return op::conv2d_relu(images, weight, bias, window_of(weight, stride, padding, dilation), groups);
  });
}

}  // namespace tenon
