#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Unary median;
inline constinit Op<Tensor(const Tensor&, int64_t, int64_t, bool)> sorted_indices;
inline constinit Unary nonzero;
inline constinit BinaryWith<bool> searchsorted;
inline constinit UnaryWith<int64_t> nearest_neighbours;
inline constinit BinaryWith<double> distances;
inline constinit BinaryWith<const Tensor&, const Tensor&, double> distances_backward;
inline constinit UnaryWith<int64_t, int64_t, int64_t> dilated_select;

}  // namespace op

void declare_order();
void declare_quantiles();
void declare_search();
void declare_neighbours();
void declare_distances();
namespace cpu {
void add_order_kernels();
void add_sort_kernel();
void add_dilated_select_kernel();
void add_nearest_kernel();
void add_distance_kernels();
}  // namespace cpu

inline void register_ordering() {
  declare_order();
  declare_quantiles();
  declare_search();
  declare_neighbours();
  declare_distances();
  cpu::add_order_kernels();
  cpu::add_sort_kernel();
  cpu::add_dilated_select_kernel();
  cpu::add_nearest_kernel();
  cpu::add_distance_kernels();
}

}  // namespace tenon
