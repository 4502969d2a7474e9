add_executable(tenon_bench_transforms main.cpp ../timing.cpp)
target_link_libraries(tenon_bench_transforms PRIVATE tenon::tenon fmt::fmt)
tenon_set_warnings(tenon_bench_transforms)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # Its times would mean nothing.
  set_target_properties(tenon_bench_transforms PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
