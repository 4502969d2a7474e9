#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&)> gather, index_select;
inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&, const Tensor&)> scatter, scatter_add;
inline constinit UnaryWith<int64_t, const Tensor&, const Tensor&, bool> scatter_max, scatter_min;
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t, int64_t, bool)> embedding_backward;

}  // namespace op

/// The shape rule of every scatter.
TensorSpec scatter_shape(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);

void declare_gather();
void declare_scatter_reduce();
void declare_embedding();
void add_indexing_transform_rules();
namespace cpu {
void add_gather_kernels();
void add_embedding_kernels();
}  // namespace cpu

inline void register_indexing() {
  declare_gather();
  declare_scatter_reduce();
  declare_embedding();
  add_indexing_transform_rules();
  cpu::add_gather_kernels();
  cpu::add_embedding_kernels();
}

}  // namespace tenon
