#pragma once

#include "grid.h"
#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<TensorPair(const Tensor&, const Window&)> max_pool2d;
inline constinit Op<Tensor(const Tensor&, const Tensor&, IntArrayRef, const Window&)> max_pool2d_backward;
/// These two give the maxima, and the position of each within its flattened channel.
inline constinit Op<TensorPair(const Tensor&, const Window&)> max_pool2d_with_indices;
inline constinit Op<TensorPair(const Tensor&, IntArrayRef)> adaptive_max_pool2d;
inline constinit Op<Tensor(const Tensor&, const AxisMap&, const AxisMap&)> resample2d;
inline constinit BinaryWith<const GridMethod&> grid_sampler;
inline constinit BinaryWith<const Tensor&, const GridMethod&> grid_sampler_input_grad, grid_sampler_grid_grad;

}  // namespace op

/// A map owns its terms, so a trace can keep a copy.
template <>
inline constexpr bool detail::kCanBox<AxisMap> = true;

/// How many windows of a pooling hold each input, along the axis where that is most. A map of them has that
/// many terms for each input, and above kMostOverlap it would dwarf the images.
double overlap_of(const Window& window, IntArrayRef input_sizes, IntArrayRef output_sizes);
inline constexpr double kMostOverlap = 32;

/// The inputs of one output of adaptive pooling.
inline Span adaptive_window(int64_t input_size, int64_t output_size, int64_t output) {
  return {output * input_size / output_size, ((output + 1) * input_size + output_size - 1) / output_size};
}

void declare_max_pool();
void declare_max_positions();
void declare_grid_sample();
void declare_average_pool();
void add_pooling_transform_rules();
namespace cpu {
void add_max_pool_kernels();
void add_max_position_kernels();
void add_resample_kernel();
void add_grid_sample_kernels();
}  // namespace cpu

inline void register_pooling() {
  declare_max_pool();
  declare_max_positions();
  declare_grid_sample();
  declare_average_pool();
  add_pooling_transform_rules();
  cpu::add_max_pool_kernels();
  cpu::add_max_position_kernels();
  cpu::add_resample_kernel();
  cpu::add_grid_sample_kernels();
}

}  // namespace tenon
