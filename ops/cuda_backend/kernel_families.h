// What backend.cpp calls to register CUDA. The calls are explicit, so that a static link keeps every file.
#pragma once

namespace tenon::cuda {

void add_generating_kernels();
void add_pointwise_kernels();
void add_reduction_kernels();
void add_line_kernels();
void add_row_kernels();
void add_indexing_kernels();
void add_norm_kernels();
void add_product_kernels();
void add_convolution_kernels();
void add_pooling_kernels();
void add_moe_kernels();
void add_attention_kernels();
void add_fuse_kernels();

/// Has the profiler time the GPUs' kernels with CUDA's events.
void add_event_timer();

}  // namespace tenon::cuda
