add_executable(tenon_bench_lm main.cpp)
target_link_libraries(tenon_bench_lm PRIVATE tenon::lm tenon_bench_measures)
tenon_set_warnings(tenon_bench_lm)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # Its times would mean nothing.
  set_target_properties(tenon_bench_lm PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
