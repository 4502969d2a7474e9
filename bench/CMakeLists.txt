tenon_require(CLI11 libcli11-dev)

add_executable(tenon_bench main.cpp workloads.cpp gpu_workloads.cpp gpu_copy.cpp peak.cpp timing.cpp)
target_include_directories(tenon_bench PRIVATE .)
target_link_libraries(tenon_bench PRIVATE tenon::tenon CLI11::CLI11 fmt::fmt hwy::hwy)
tenon_set_warnings(tenon_bench)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(TENON_CUDA)
  set_source_files_properties(gpu_copy.cpp PROPERTIES COMPILE_DEFINITIONS WITH_CUDA)
  target_link_libraries(tenon_bench PRIVATE CUDA::cudart_static)
endif()

add_subdirectory(models)
add_subdirectory(operators)
