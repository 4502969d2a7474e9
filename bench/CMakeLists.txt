tenon_require(CLI11 libcli11-dev)

# The timing of a step, and the machine's limits.
add_library(tenon_bench_measures STATIC gpu_copy.cpp peak.cpp timing.cpp)
target_include_directories(tenon_bench_measures PUBLIC .)
target_link_libraries(tenon_bench_measures PUBLIC tenon::tenon fmt::fmt PRIVATE hwy::hwy)
tenon_set_warnings(tenon_bench_measures)
if(TENON_CUDA)
  set_source_files_properties(gpu_copy.cpp PROPERTIES COMPILE_DEFINITIONS WITH_CUDA)
  target_link_libraries(tenon_bench_measures PRIVATE CUDA::cudart_static)
endif()

add_executable(tenon_bench main.cpp workloads.cpp gpu_workloads.cpp)
target_link_libraries(tenon_bench PRIVATE tenon_bench_measures CLI11::CLI11)
tenon_set_warnings(tenon_bench)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_subdirectory(lm)
add_subdirectory(models)
add_subdirectory(operators)
add_subdirectory(transforms)
