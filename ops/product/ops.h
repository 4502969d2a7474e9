#pragma once

#include "ops/support/handles.h"

namespace tenon {
namespace op {

inline constinit Binary mm, bmm;
/// `bmm` whose sums are not rounded to 16 bits.
inline constinit Binary wide_bmm;
inline constinit BinaryWith<int64_t> cross;
inline constinit Op<Tensor(const Tensor&, const Tensor&, const OptionalTensor&)> linear;
/// Gives the result and, if `keep_input`, the activation's input.
inline constinit Op<TensorPair(const Tensor&, const Tensor&, const OptionalTensor&, Activation, bool)>
    linear_activation;

inline constinit BinaryWith<IntArrayRef, const OptionalTensor&> grouped_linear;
/// [N,a] and [N,b] to [E,a,b]: each group's sum of the outer products of its rows.
inline constinit BinaryWith<IntArrayRef> grouped_outer;

}  // namespace op

/// Throws unless `offsets` cut the matrix `rows` into consecutive groups.
void check_row_groups(const Tensor& rows, IntArrayRef offsets);

void declare_einsum();
void declare_products();
void declare_linear_activation();
void declare_grouped_products();
void add_product_transform_rules();
namespace cpu {
void add_product_kernels();
void add_grouped_product_kernels();
}  // namespace cpu

inline void register_product() {
  declare_einsum();
  declare_products();
  declare_linear_activation();
  declare_grouped_products();
  add_product_transform_rules();
  cpu::add_product_kernels();
  cpu::add_grouped_product_kernels();
}

}  // namespace tenon
