// One function declares each family of operators, and one adds each family's CPU kernels.
#pragma once

#include "tenon/operator.h"

namespace tenon {

class BackwardPass;

void declare_conversions();
void declare_factories();
void declare_random();
void declare_views();
void declare_as_strided();
void declare_copies();
void declare_gather();
void declare_order();
void declare_unary();
void declare_activations();
void declare_integer_arithmetic();
void declare_combinations();
void declare_clamp();
void declare_scans();
void declare_rearrangements();
void declare_scatter_reduce();
void declare_quantiles();
void declare_search();
void declare_einsum();
void declare_neighbours();
void declare_distances();
void declare_arithmetic();
void declare_selection();
void declare_reductions();
void declare_sum_of_squares();
void declare_statistics();
void declare_softmax();
void declare_products();
void declare_convolution();
void declare_max_pool();
void declare_average_pool();
void declare_batch_norm();
void declare_group_norm();
void declare_layer_norm();
void declare_embedding();
void declare_losses();
void declare_elementwise_losses();
void declare_optimizer_steps();
void declare_rotary_embedding();
void declare_fused_activations();
void declare_fused_batch_norm();
void declare_attention();
void declare_routing();
void declare_permute_tokens();
void declare_grouped_products();
void declare_swiglu();

/// See GraphOps::give_view_gradient.
void give_view_gradient(BackwardPass& pass, const detail::Layout& input, const detail::Layout& view);

/// The shape rule of every scatter.
TensorSpec scatter_shape(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);

/// Registers the CUDA back end and its kernels, in a build that has them.
void add_accelerators();

namespace cpu {

void add_generating_kernels();
void add_gather_kernels();
void add_order_kernels();
void add_scan_kernels();
void add_variance_kernels();
void add_dilated_select_kernel();
void add_nearest_kernel();
void add_distance_kernels();
void add_pointwise_kernels();
void add_reduction_kernels();
void add_softmax_kernels();
void add_product_kernels();
void add_convolution_kernels();
void add_pooling_kernels();
void add_batch_norm_kernels();
void add_layer_norm_kernels();
void add_embedding_kernels();
void add_loss_kernels();
void add_optimizer_kernels();
void add_rotary_kernel();
void add_cross_entropy_kernels();
void add_attention_kernels();
void add_routing_kernel();
void add_permute_kernels();
void add_grouped_product_kernels();
void add_swiglu_kernels();

}  // namespace cpu
}  // namespace tenon
