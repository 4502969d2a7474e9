add_executable(tenon_bench_models main.cpp training.cpp language.cpp vision.cpp science.cpp)
target_link_libraries(tenon_bench_models PRIVATE tenon_bench_measures CLI11::CLI11)
tenon_set_warnings(tenon_bench_models)
# Optimising CLI11 takes longer than everything else here, and flags are parsed once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # Its times would mean nothing.
  set_target_properties(tenon_bench_models PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
