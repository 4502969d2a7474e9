// The convolution of volumes and its two gradients. As for images, each one's gradients are the other two.
// They are operators of their own so that autograd saves the input, and not its stacked slices.

#include "autograd/src/call/autocasting.h"
#include "ops.h"
#include "ops/support/rules.h"
#include "slabs.h"
#include "tenon/volumes.h"

namespace tenon {
namespace {

DimVector checked_output_sizes(IntArrayRef input, IntArrayRef weight, const VolumeWindow& window,
                               int64_t groups) {
  DimVector sizes = window.output_sizes(input);
  TENON_CHECK(weight.size() == 5 && weight.slice(2) == IntArrayRef(window.kernel_size()),
              "the weight must be [K,C,T,R,S] and match the kernel size {}, got shape {}",
              window.kernel_size(), weight);
  check_groups(input, weight, groups);
  sizes[1] = weight[0];
  return sizes;
}

DimVector weight_sizes(const Tensor& grad, const Tensor& input, const VolumeWindow& window, int64_t groups) {
  return joined({grad.size(1), input.size(1) / std::max<int64_t>(groups, 1)}, window.kernel_size());
}

VolumeWindow volume_window_of(const Tensor& weight, IntArrayRef stride, IntArrayRef padding,
                              IntArrayRef dilation) {
  TENON_CHECK(weight.dim() == 5, "the weight must be [K,C,T,R,S], got shape {}", weight.sizes());
  return VolumeWindow::from(weight.sizes().slice(2), stride, padding, dilation);
}

TensorSpec forward_shape(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                         const VolumeWindow& window, int64_t groups) {
  const DimVector sizes = checked_output_sizes(input.sizes(), weight.sizes(), window, groups);
  check_same_dtype("input", input, "weight", weight);
  check_same_dtype("input", input, "bias", bias);
  check_sizes("bias", bias, weight.size(0));
  return {.sizes = sizes, .dtype = input.dtype()};
}

// The kernels leave the counting of operations to the convolutions of images that they call.
void declare_forward() {
  op::conv3d.declare({
      .name = "tenon::conv3d",
      .arguments = {"input", "weight", "bias", "window", "groups"},
      .traits = {.autocast = AutocastClass::Lower},
      .shape = forward_shape,
      .reference =
          [](const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
             const VolumeWindow& window, int64_t groups) {
            Tensor y = input.new_empty(forward_shape(input, weight, bias, window, groups).sizes);
            convolve_slab(y, Slab::all_of(y.sizes()), input, weight, bias, window, groups);
            return y;
          },
      .gradient =
          [](Recorder& recorder, const Tensor& input, const Tensor& weight, const OptionalTensor& /*bias*/,
             const VolumeWindow& window, int64_t groups) {
            return [x = recorder.save_for(1, input), w = recorder.save_for(0, weight), window,
                    groups](BackwardPass& pass) {
              const Tensor& grad = pass.grad();
              if (pass.needs(2)) pass.set(2, grad.sum({0, 2, 3, 4}));
              if (pass.needs(1)) pass.set(1, op::conv3d_weight_grad(grad, pass[x], window, groups));
              if (pass.needs(0))
                pass.set(0, op::conv3d_input_grad(grad, pass[w], pass.input_sizes(0), window, groups));
            };
          },
  });
}

void declare_input_grad() {
  op::conv3d_input_grad.declare({
      .name = "tenon::conv3d_input_grad",
      .arguments = {"grad", "weight", "input_size", "window", "groups"},
      .shape =
          [](const Tensor& grad, const Tensor& weight, IntArrayRef input_sizes, const VolumeWindow& window,
             int64_t groups) {
            check_sizes("grad", grad, checked_output_sizes(input_sizes, weight.sizes(), window, groups));
            check_same_dtype("grad", grad, "weight", weight);
            return TensorSpec{.sizes = input_sizes, .dtype = grad.dtype()};
          },
      .reference =
          [](const Tensor& grad, const Tensor& weight, IntArrayRef input_sizes, const VolumeWindow& window,
             int64_t groups) {
            const Tensor dx = grad.new_zeros(input_sizes, detail::widened(grad.dtype()));
            add_input_grad_of_slab(dx, Slab::all_of(grad.sizes()), grad, weight, window, groups);
            return dx.to(grad.dtype());
          },
      .gradient =
          [](Recorder& recorder, const Tensor& grad, const Tensor& weight, IntArrayRef /*input_sizes*/,
             const VolumeWindow& window, int64_t groups) {
            return [dy = recorder.save_for(1, grad), w = recorder.save_for(0, weight), window,
                    groups](BackwardPass& pass) {
              if (pass.needs(0)) pass.set(0, op::conv3d(pass.grad(), pass[w], {}, window, groups));
              if (pass.needs(1)) pass.set(1, op::conv3d_weight_grad(pass[dy], pass.grad(), window, groups));
            };
          },
  });
}

void declare_weight_grad() {
  op::conv3d_weight_grad.declare({
      .name = "tenon::conv3d_weight_grad",
      .arguments = {"grad", "input", "window", "groups"},
      .shape =
          [](const Tensor& grad, const Tensor& input, const VolumeWindow& window, int64_t groups) {
            const DimVector sizes = weight_sizes(grad, input, window, groups);
            check_sizes("grad", grad, checked_output_sizes(input.sizes(), sizes, window, groups));
            check_same_dtype("grad", grad, "input", input);
            return TensorSpec{.sizes = sizes, .dtype = grad.dtype()};
          },
      .reference =
          [](const Tensor& grad, const Tensor& input, const VolumeWindow& window, int64_t groups) {
            return weight_grad_of_slab(Slab::all_of(grad.sizes()), grad, input, window, groups).contiguous();
          },
      .gradient =
          [](Recorder& recorder, const Tensor& grad, const Tensor& input, const VolumeWindow& window,
             int64_t groups) {
            return [dy = recorder.save_for(1, grad), x = recorder.save_for(0, input), window,
                    groups](BackwardPass& pass) {
              if (pass.needs(0)) pass.set(0, op::conv3d(pass[x], pass.grad(), {}, window, groups));
              if (pass.needs(1)) {
                pass.set(1,
                         op::conv3d_input_grad(pass[dy], pass.grad(), pass.input_sizes(1), window, groups));
              }
            };
          },
  });
}

}  // namespace

void declare_volume_convolution() {
  declare_forward();
  declare_input_grad();
  declare_weight_grad();
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return on_volumes("conv3d", input, [&](const Tensor& volumes) {
    return op::conv3d(volumes, weight, bias, volume_window_of(weight, stride, padding, dilation), groups);
  });
}

Tensor detail::conv3d_named_padding(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                                    IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
                                    int64_t groups) {
  if (padding == "valid") return conv3d(input, weight, bias, stride, 0, dilation, groups);
  return on_volumes("conv3d", input, [&](const Tensor& volumes) {
    VolumeWindow window = volume_window_of(weight, stride, 0, dilation);
    const Tensor padded = pad_to_same(volumes, padding, stride,
                                      {&window.slice.columns, &window.slice.rows, &window.depth.rows});
    return op::conv3d(padded, weight, bias, window, groups);
  });
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding, int64_t groups,
                        IntArrayRef dilation) {
  if (const detail::AutocastAs cast(AutocastClass::Lower); cast)
    return conv_transpose3d(cast(input), cast(weight), cast(bias), stride, padding, output_padding, groups,
                            dilation);
  return on_volumes("conv_transpose3d", input, [&](const Tensor& volumes) {
    check_transposed(volumes, weight, bias, groups);
    const VolumeWindow window = volume_window_of(weight, stride, padding, dilation);
    const auto [x, sizes] =
        as_output_gradient(volumes, weight.size(1) * groups,
                           {window.depth.rows, window.slice.rows, window.slice.columns}, output_padding);
    const Tensor y = op::conv3d_input_grad(x, weight, sizes, window, groups);
    if (bias.defined()) y.add_(bias.view({-1, 1, 1, 1}));
    return y;
  });
}

}  // namespace tenon
