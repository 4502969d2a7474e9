tenon_add_layer(ops ON autograd
  PRECOMPILE <algorithm> <cmath> src/builtins.h
  SOURCES
    src/activations.cpp
    src/arithmetic.cpp
    src/as_strided.cpp
    src/attention.cpp
    src/autocast_classes.cpp
    src/average_pool.cpp
    src/batch_norm.cpp
    src/check_op.cpp
    src/clamp.cpp
    src/combinations.cpp
    src/comparison.cpp
    src/composed_views.cpp
    src/conversions.cpp
    src/convolution.cpp
    src/copies.cpp
    src/distances.cpp
    src/einsum.cpp
    src/einsum_order.cpp
    src/elementwise_losses.cpp
    src/embedding.cpp
    src/factories.cpp
    src/families.cpp
    src/few_elements.cpp
    src/formula_kernels.cpp
    src/fused_activations.cpp
    src/fused_batch_norm.cpp
    src/gather.cpp
    src/gradcheck.cpp
    src/group_norm.cpp
    src/grouped_products.cpp
    src/indexing.cpp
    src/integer_arithmetic.cpp
    src/interpolate.cpp
    src/layer_norm.cpp
    src/losses.cpp
    src/max_pool.cpp
    src/neighbours.cpp
    src/optimizer_steps.cpp
    src/order.cpp
    src/pad.cpp
    src/permute_tokens.cpp
    src/primitives.cpp
    src/products.cpp
    src/quantiles.cpp
    src/random.cpp
    src/rearrange.cpp
    src/reductions.cpp
    src/relabel.cpp
    src/rotary_embedding.cpp
    src/routing.cpp
    src/routing_layouts.cpp
    src/rules.cpp
    src/sampling.cpp
    src/scans.cpp
    src/scatter_reduce.cpp
    src/search.cpp
    src/selection.cpp
    src/softmax.cpp
    src/staging.cpp
    src/statistics.cpp
    src/step_kernels.cpp
    src/sum_of_squares.cpp
    src/swiglu.cpp
    src/unary.cpp
    src/views.cpp
    src/window.cpp
    src/shorthands/indexing.cpp
    src/shorthands/pointwise.cpp
    src/shorthands/shapes.cpp
    src/shorthands/statistics.cpp
    src/fuse/fuse.cpp
    src/fuse/plan.cpp
    src/fuse/program.cpp
    src/fuse/terms.cpp
    src/fuse/tracing_device.cpp
    src/fuse/watchers.cpp
    cpu/attention_backward.cpp
    cpu/attention_forward.cpp
    cpu/attention_heads.cpp
    cpu/batch_norm_kernels.cpp
    cpu/blas_gemm.cpp
    cpu/block_product.cpp
    cpu/broadcast_sum.cpp
    cpu/channel_loops.cpp
    cpu/channel_moments.cpp
    cpu/convolution_by_products.cpp
    cpu/convolution_kernels.cpp
    cpu/correlate.cpp
    cpu/cross_entropy_kernels.cpp
    cpu/depthwise.cpp
    cpu/dilated_select_kernel.cpp
    cpu/distance_kernels.cpp
    cpu/embedding_kernels.cpp
    cpu/float_rows.cpp
    cpu/formula_loops.cpp
    cpu/fused_program.cpp
    cpu/gather_kernels.cpp
    cpu/gemm_block.cpp
    cpu/generating_kernels.cpp
    cpu/grouped_product_kernels.cpp
    cpu/images.cpp
    cpu/kernel_support.cpp
    cpu/layer_norm_kernels.cpp
    cpu/loss_kernels.cpp
    cpu/nearest_kernel.cpp
    cpu/openblas.cpp
    cpu/optimizer_kernels.cpp
    cpu/order_kernels.cpp
    cpu/permute_kernels.cpp
    cpu/pointwise_kernels.cpp
    cpu/pooled_norm.cpp
    cpu/pooling_kernels.cpp
    cpu/product_kernels.cpp
    cpu/random_words.cpp
    cpu/reduction_kernels.cpp
    cpu/rotary_kernel.cpp
    cpu/routing_kernel.cpp
    cpu/scan_kernels.cpp
    cpu/softmax_kernels.cpp
    cpu/swiglu_kernels.cpp
    cpu/tile.cpp
    cpu/tiled_gemm.cpp
    cpu/unpacked_gemm.cpp
    cpu/variance_kernels.cpp
    cpu/weight_grad.cpp
    cpu/weighted_rows.cpp
    cpu/winograd.cpp
    cpu/winograd_transforms.cpp
    cpu/winograd_weight_grad.cpp
)
# A file of SIMD kernels includes itself by name, once for each target.
target_include_directories(tenon_ops PUBLIC cpu)
# OpenBLAS is loaded on first use: the system's, or else the one that was found here.
set_property(SOURCE cpu/openblas.cpp PROPERTY COMPILE_DEFINITIONS TENON_OPENBLAS_AT_BUILD="${OpenBLAS_LIBRARIES}")
target_include_directories(tenon_ops SYSTEM PRIVATE $<TARGET_PROPERTY:OpenBLAS::OpenBLAS,INTERFACE_INCLUDE_DIRECTORIES>)
tenon_optimise_lightly(
  src/attention.cpp src/average_pool.cpp src/check_op.cpp src/combinations.cpp src/einsum.cpp
  src/elementwise_losses.cpp src/embedding.cpp src/gather.cpp src/gradcheck.cpp src/group_norm.cpp
  src/grouped_products.cpp src/integer_arithmetic.cpp src/layer_norm.cpp src/neighbours.cpp
  src/optimizer_steps.cpp src/pad.cpp src/permute_tokens.cpp src/quantiles.cpp src/random.cpp
  src/rearrange.cpp src/rotary_embedding.cpp src/routing_layouts.cpp src/sampling.cpp src/scans.cpp
  src/scatter_reduce.cpp src/search.cpp src/selection.cpp src/shorthands/indexing.cpp
  src/shorthands/pointwise.cpp src/shorthands/shapes.cpp src/shorthands/statistics.cpp src/statistics.cpp
  src/swiglu.cpp)

# Checking the scope of locals would hold these loops' registers in memory, which slows the sanitized tests
# several times over. Their reads and writes are checked like any other.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  set_property(SOURCE cpu/block_product.cpp cpu/channel_loops.cpp cpu/formula_loops.cpp cpu/tile.cpp
    cpu/unpacked_gemm.cpp cpu/winograd_transforms.cpp
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
