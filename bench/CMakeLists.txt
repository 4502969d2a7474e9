tenon_require(CLI11 libcli11-dev)

add_executable(tenon_bench main.cpp workloads.cpp peak.cpp timing.cpp)
target_include_directories(tenon_bench PRIVATE .)
target_link_libraries(tenon_bench PRIVATE tenon::tenon CLI11::CLI11 fmt::fmt hwy::hwy)
tenon_set_warnings(tenon_bench)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
