tenon_add_layer(nn ON ops
  PRECOMPILE <algorithm> <cmath> <set> <tenon/ops.h> include/tenon/nn/module.h
  SOURCES
    src/activations.cpp
    src/attention.cpp
    src/checkpoint.cpp
    src/checkpoint_extras.cpp
    src/checkpoint_format.cpp
    src/clip_grad.cpp
    src/convolution.cpp
    src/distributions.cpp
    src/normal_tail.cpp
    src/dropout.cpp
    src/fields.cpp
    src/held_members.cpp
    src/init.cpp
    src/layer_support.cpp
    src/linear.cpp
    src/load_into.cpp
    src/losses.cpp
    src/member_table.cpp
    src/module.cpp
    src/module_fusion.cpp
    src/module_state.cpp
    src/moe.cpp
    src/moe_experts.cpp
    src/moe_router.cpp
    src/moving_average.cpp
    src/norms.cpp
    src/parameter.cpp
    src/pooling.cpp
    src/recurrent.cpp
    src/reshaping.cpp
    src/saved_state.cpp
    src/sequential.cpp
    src/summary.cpp
    src/summary_writer.cpp
    src/unlisted_members.cpp
    src/data/batch_share.cpp
    src/data/codecs/bmp.cpp
    src/data/codecs/codec.cpp
    src/data/codecs/gif.cpp
    src/data/codecs/jpeg.cpp
    src/data/codecs/png.cpp
    src/data/codecs/tiff.cpp
    src/data/codecs/webp.cpp
    src/data/collate.cpp
    src/data/image_files.cpp
    src/data/image_folder.cpp
    src/data/loader.cpp
    src/data/mnist.cpp
    src/data/pixels.cpp
    src/data/prefetcher.cpp
    src/data/transforms.cpp
    src/distributed/data_parallel.cpp
    src/distributed/expert_parallel.cpp
    src/distributed/group.cpp
    src/distributed/rank_differences.cpp
    src/distributed/rank_generators.cpp
    src/distributed/sharding.cpp
    src/distributed/state_shard.cpp
    src/distributed/sync_batch_norm.cpp
    src/distributed/world.cpp
    src/optim/float32_copies.cpp
    src/optim/grad_scaler.cpp
    src/optim/lbfgs.cpp
    src/optim/line_search.cpp
    src/optim/muon_step.cpp
    src/optim/optimizer.cpp
    src/optim/optimizer_state.cpp
    src/optim/optimizers.cpp
    src/optim/scheduler.cpp
    src/optim/schedulers.cpp
)
target_link_libraries(tenon_nn PRIVATE tenon_file_libraries)
if(TENON_HAS_MPI)
  set(mpi_sources src/distributed/mpi.cpp src/distributed/mpi_deadline.cpp src/distributed/mpi_library.cpp)
  target_sources(tenon_nn PRIVATE ${mpi_sources})
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_source_files_properties(${mpi_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "${mpi_includes}" COMPILE_DEFINITIONS TENON_MPI_LIBRARY="${MPI_mpi_LIBRARY}")
else()
  target_sources(tenon_nn PRIVATE src/distributed/no_mpi.cpp)
endif()
tenon_optimise_lightly(
  src/attention.cpp src/checkpoint.cpp src/checkpoint_extras.cpp src/checkpoint_format.cpp src/data/image_files.cpp
  src/data/image_folder.cpp src/data/loader.cpp src/data/transforms.cpp src/distributed/data_parallel.cpp
  src/distributed/group.cpp src/distributed/rank_differences.cpp src/distributed/sharding.cpp
  src/distributions.cpp src/init.cpp src/load_into.cpp
  src/module_state.cpp src/moving_average.cpp src/optim/grad_scaler.cpp src/optim/lbfgs.cpp
  src/optim/line_search.cpp src/optim/optimizer_state.cpp src/optim/scheduler.cpp src/optim/schedulers.cpp
  src/recurrent.cpp src/summary.cpp src/summary_writer.cpp)
