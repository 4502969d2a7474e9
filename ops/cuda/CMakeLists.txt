# The host's side is compiled once, and serves both the real kernels and the tests' emulator.
add_library(tenon_cuda_host OBJECT
  attention_kernels.cpp
  backend.cpp
  blas.cpp
  blas_epilogue.cpp
  blas_library.cpp
  compiled_kernels.cpp
  convolution_kernels.cpp
  convolution_products.cpp
  cudnn_convolution.cpp
  enqueue.cpp
  event_timer.cpp
  exclusive_use.cpp
  fuse_kernels.cpp
  fuse_layout.cpp
  fuse_source.cpp
  generating_kernels.cpp
  graph.cpp
  indexing_kernels.cpp
  line_kernels.cpp
  moe_kernels.cpp
  nccl.cpp
  nccl_watch.cpp
  norm_kernels.cpp
  operands.cpp
  pointwise_kernels.cpp
  pooling_kernels.cpp
  product_kernels.cpp
  reduction_kernels.cpp
  row_kernels.cpp
  runtime.cpp
)
target_include_directories(tenon_cuda_host PUBLIC .)
target_include_directories(tenon_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(tenon_cuda_host PUBLIC tenon_ops)
target_precompile_headers(tenon_cuda_host PRIVATE operands.h)
tenon_set_warnings(tenon_cuda_host)
tenon_embed_source(tenon_cuda_host tenon::cuda::fuse_prelude fuse_prelude.cuh)

set(kernels
  attention_forward.cu
  attention_key_gradients.cu
  attention_query_gradient.cu
  batch_norm.cu
  channel_sums.cu
  convolution_cuda_cores.cu
  convolution_direct.cu
  convolution_tensor_cores.cu
  cross_entropy.cu
  embedding.cu
  generating.cu
  grouped_outer.cu
  indexing.cu
  integer_product.cu
  nonzero.cu
  optimizer.cu
  permutation.cu
  pointwise.cu
  pointwise_fours.cu
  pooling.cu
  radix_sort.cu
  reduction.cu
  rotary.cu
  routing.cu
  row_norm.cu
  row_norm_in_registers.cu
  scan.cu
  softmax.cu
  sort.cu
  swiglu.cu
  transpose.cu
)
add_library(tenon_cuda_device OBJECT ${kernels} load_libraries.cpp)
target_link_libraries(tenon_cuda_device PRIVATE tenon_cuda_host)
target_compile_definitions(tenon_cuda_device PRIVATE TENON_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# Kernels call the constexpr parts of the standard library. A spill to local memory is a warning.
# Compression takes the kernels to a fraction of their size.
target_compile_options(tenon_cuda_device PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xptxas=-warn-spills;-Xfatbin=-compress-all;$<$<BOOL:${TENON_WERROR}>:--Werror=all-warnings>>")
# As on the CPU: a fused multiply-add would make arange(-1, 1, 0.1) miss 0.
set_source_files_properties(generating.cu PROPERTIES COMPILE_OPTIONS -fmad=false)
# Hopper's fastest products exist only in sm_90a, whose PTX no later GPU can use.
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(architectures STREQUAL native)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
endif()
list(TRANSFORM architectures REPLACE "^90$" "90a-real;90-virtual")
list(TRANSFORM architectures REPLACE "^90-real$" "90a-real")
set_target_properties(tenon_cuda_device PROPERTIES CUDA_ARCHITECTURES "${architectures}")
set_target_properties(tenon_cuda_host tenon_cuda_device PROPERTIES POSITION_INDEPENDENT_CODE ON)

target_sources(tenon PRIVATE $<TARGET_OBJECTS:tenon_cuda_host> $<TARGET_OBJECTS:tenon_cuda_device>)
target_link_libraries(tenon PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})

list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(TENON_CUDA_KERNELS ${kernels} PARENT_SCOPE)
