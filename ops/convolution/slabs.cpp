#include "slabs.h"

#include <algorithm>

#include "ops.h"

namespace tenon {
namespace {

// A view [samples, D, C, H, W] of volumes.
Tensor by_slice(const Tensor& volumes, Slab slab) {
  return volumes.narrow(0, slab.samples.begin, slab.samples.size()).transpose(1, 2);
}

// A view [samples, slices, K, H', W'] of the output or its gradient.
Tensor part_of(const Tensor& output, Slab slab) {
  return by_slice(output, slab).narrow(1, slab.slices.begin, slab.slices.size());
}

// The slab's slices, counted from its first, for which `tap` falls inside the input, and what they read
// there.
std::pair<Span, Tensor> read_by_tap(const Tensor& input, Slab slab, const WindowAxis& axis, int64_t tap) {
  Span inside = axis.outputs_inside(tap, input.size(2), slab.slices.end);
  inside.begin = std::max(inside.begin, slab.slices.begin);
  if (inside.size() <= 0) return {};
  return {
      inside.shifted(-slab.slices.begin),
      by_slice(input, slab)
          .slice(1, axis.input_of(inside.begin, tap), axis.input_of(inside.end - 1, tap) + 1, axis.stride)};
}

// Images [samples x slices, C x taps, H, W], whose channels are in the order of the flattened weight's.
Tensor stacked_slices(const Tensor& input, Slab slab, const WindowAxis& axis) {
  const Tensor stack = input.new_empty(
      {slab.samples.size(), slab.slices.size(), input.size(1), axis.taps, input.size(3), input.size(4)});
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const auto [inside, slices] = read_by_tap(input, slab, axis, tap);
    const Tensor of_tap = stack.select(3, tap);
    if (inside.begin > 0) of_tap.slice(1, 0, inside.begin).zero_();
    if (inside.size() > 0) of_tap.slice(1, inside.begin, inside.end).copy_(slices);
    if (inside.end < slab.slices.size()) of_tap.slice(1, inside.end).zero_();
  }
  return stack.flatten(2, 3).flatten(0, 1);
}

}  // namespace

void convolve_slab(const Tensor& output, Slab slab, const Tensor& input, const Tensor& weight,
                   const OptionalTensor& bias, const VolumeWindow& window, int64_t groups) {
  const Tensor images = op::conv2d(stacked_slices(input, slab, window.depth.rows), weight.flatten(1, 2), bias,
                                   window.slice, groups);
  part_of(output, slab).copy_(images.unflatten(0, {slab.samples.size(), slab.slices.size()}));
}

void add_input_grad_of_slab(const Tensor& input_grad, Slab slab, const Tensor& grad, const Tensor& weight,
                            const VolumeWindow& window, int64_t groups) {
  const WindowAxis& axis = window.depth.rows;
  const Tensor images = part_of(grad, slab).flatten(0, 1);
  const DimVector sizes = {images.size(0), input_grad.size(1) * axis.taps, input_grad.size(3),
                           input_grad.size(4)};
  const Tensor stack = op::conv2d_input_grad(images, weight.flatten(1, 2), sizes, window.slice, groups)
                           .unflatten(1, {input_grad.size(1), axis.taps})
                           .unflatten(0, {slab.samples.size(), slab.slices.size()});
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const auto [inside, slices] = read_by_tap(input_grad, slab, axis, tap);
    if (inside.size() > 0) slices.add_(stack.select(3, tap).slice(1, inside.begin, inside.end));
  }
}

Tensor weight_grad_of_slab(Slab slab, const Tensor& grad, const Tensor& input, const VolumeWindow& window,
                           int64_t groups) {
  return op::conv2d_weight_grad(part_of(grad, slab).flatten(0, 1),
                                stacked_slices(input, slab, window.depth.rows), window.slice, groups)
      .unflatten(1, {-1, window.depth.rows.taps});
}

}  // namespace tenon
