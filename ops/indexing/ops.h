#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&)> gather, index_select;
inline constinit Op<Tensor(const Tensor&, int64_t, const Tensor&, const Tensor&)> scatter, scatter_add;
inline constinit UnaryWith<int64_t, const Tensor&, const Tensor&, bool> scatter_max, scatter_min;
inline constinit Op<Tensor(const Tensor&, const Tensor&, int64_t, int64_t, bool)> embedding_backward;
/// Takes `table` [R,D], the int64 vectors `sources` and `targets`, optional `scales`, and `count`. Starting
/// from zeros [count,D], it adds `scales[i] * table[sources[i]]` to row `targets[i]` for each i.
inline constinit UnaryWith<const Tensor&, const Tensor&, const OptionalTensor&, int64_t> sum_rows_into;

}  // namespace op

/// The shape rule of every scatter.
TensorSpec scatter_shape(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);

void declare_gather();
void declare_scatter_reduce();
void declare_embedding();
void declare_embedding_bag();
void add_indexing_transform_rules();
namespace cpu {
void add_gather_kernels();
void add_embedding_kernels();
}  // namespace cpu

inline void register_indexing() {
  declare_gather();
  declare_scatter_reduce();
  declare_embedding();
  declare_embedding_bag();
  add_indexing_transform_rules();
  cpu::add_gather_kernels();
  cpu::add_embedding_kernels();
}

}  // namespace tenon
