#include "families.h"

#include "autocast_classes.h"
#include "autograd/src/graph/graph_ops.h"
#include "core/src/dispatch/dispatch.h"

namespace tenon {

void detail::declare_builtins() {
  declare_conversions();
  declare_factories();
  declare_random();
  declare_views();
  declare_as_strided();
  declare_copies();
  declare_gather();
  declare_order();
  declare_unary();
  declare_activations();
  declare_integer_arithmetic();
  declare_combinations();
  declare_clamp();
  declare_scans();
  declare_rearrangements();
  declare_scatter_reduce();
  declare_quantiles();
  declare_search();
  declare_einsum();
  declare_neighbours();
  declare_distances();
  declare_arithmetic();
  declare_selection();
  declare_reductions();
  declare_sum_of_squares();
  declare_statistics();
  declare_softmax();
  declare_products();
  declare_convolution();
  declare_max_pool();
  declare_average_pool();
  declare_batch_norm();
  declare_group_norm();
  declare_layer_norm();
  declare_embedding();
  declare_losses();
  declare_elementwise_losses();
  declare_optimizer_steps();
  declare_rotary_embedding();
  declare_fused_activations();
  declare_fused_batch_norm();
  declare_attention();
  declare_routing();
  declare_permute_tokens();
  declare_grouped_products();
  declare_swiglu();
  assign_autocast_classes();

  cpu::add_generating_kernels();
  cpu::add_gather_kernels();
  cpu::add_order_kernels();
  cpu::add_scan_kernels();
  cpu::add_variance_kernels();
  cpu::add_dilated_select_kernel();
  cpu::add_nearest_kernel();
  cpu::add_distance_kernels();
  cpu::add_pointwise_kernels();
  cpu::add_reduction_kernels();
  cpu::add_softmax_kernels();
  cpu::add_product_kernels();
  cpu::add_convolution_kernels();
  cpu::add_pooling_kernels();
  cpu::add_batch_norm_kernels();
  cpu::add_layer_norm_kernels();
  cpu::add_embedding_kernels();
  cpu::add_loss_kernels();
  cpu::add_optimizer_kernels();
  cpu::add_rotary_kernel();
  cpu::add_cross_entropy_kernels();
  cpu::add_attention_kernels();
  cpu::add_routing_kernel();
  cpu::add_permute_kernels();
  cpu::add_grouped_product_kernels();
  cpu::add_swiglu_kernels();
  add_accelerators();
}

constinit const detail::GraphOps detail::graph_ops = {
    .add = [](const Tensor& a, const Tensor& b) { return a.add(b); },
    .add_in_place = [](const Tensor& target, const Tensor& addend) { target.add_(addend); },
    .copy = [](const Tensor& target, const Tensor& source) { target.copy_(source); },
    .sum_to = [](const Tensor& tensor, IntArrayRef sizes) { return tensor.sum_to_size(sizes); },
    .convert = [](const Tensor& tensor, Device device, Dtype dtype) { return tensor.to(device, dtype); },
    .as_strided =
        [](const Tensor& tensor, const Layout& layout) {
          return tensor.as_strided(layout.sizes, layout.strides, layout.offset);
        },
    .give_view_gradient = give_view_gradient,
};

}  // namespace tenon
