add_executable(tenon_bench_transforms main.cpp)
target_link_libraries(tenon_bench_transforms PRIVATE tenon_bench_measures)
tenon_set_warnings(tenon_bench_transforms)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # Its times would mean nothing.
  set_target_properties(tenon_bench_transforms PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
