tenon_add_layer(nn ON ops
  PRECOMPILE <algorithm> <cmath> <set> <tenon/ops.h> include/tenon/nn/module.h
  SOURCES
    src/activations.cpp
    src/attention.cpp
    src/checkpoint.cpp
    src/clip_grad.cpp
    src/collate.cpp
    src/convolution.cpp
    src/distributed/data_parallel.cpp
    src/distributed/expert_parallel.cpp
    src/distributed/group.cpp
    src/distributed/sharding.cpp
    src/distributed/world.cpp
    src/distributions.cpp
    src/dropout.cpp
    src/fields.cpp
    src/grad_scaler.cpp
    src/image_files.cpp
    src/image_folder.cpp
    src/init.cpp
    src/layer_support.cpp
    src/lbfgs.cpp
    src/line_search.cpp
    src/linear.cpp
    src/load_into.cpp
    src/loader.cpp
    src/losses.cpp
    src/mnist.cpp
    src/module.cpp
    src/module_fusion.cpp
    src/module_state.cpp
    src/moe.cpp
    src/moe_experts.cpp
    src/moe_router.cpp
    src/moving_average.cpp
    src/muon_step.cpp
    src/norms.cpp
    src/optimizer.cpp
    src/optimizers.cpp
    src/pooling.cpp
    src/parameter.cpp
    src/prefetcher.cpp
    src/recurrent.cpp
    src/reshaping.cpp
    src/saved_state.cpp
    src/scheduler.cpp
    src/schedulers.cpp
    src/sequential.cpp
    src/summary.cpp
    src/summary_writer.cpp
    src/transforms.cpp
    src/unlisted_members.cpp
)
if(TENON_HAS_MPI)
  target_sources(tenon_nn PRIVATE src/distributed/mpi.cpp)
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_source_files_properties(src/distributed/mpi.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "${mpi_includes}" COMPILE_DEFINITIONS TENON_MPI_LIBRARY="${MPI_mpi_LIBRARY}")
else()
  target_sources(tenon_nn PRIVATE src/distributed/no_mpi.cpp)
endif()
tenon_optimise_lightly(
  src/attention.cpp src/checkpoint.cpp src/distributed/data_parallel.cpp src/distributed/group.cpp
  src/distributed/sharding.cpp src/distributions.cpp src/grad_scaler.cpp src/image_files.cpp
  src/image_folder.cpp src/init.cpp src/lbfgs.cpp src/line_search.cpp src/load_into.cpp src/loader.cpp src/module_state.cpp
  src/moving_average.cpp src/recurrent.cpp src/scheduler.cpp src/schedulers.cpp src/summary.cpp
  src/summary_writer.cpp src/transforms.cpp)
