tenon_find_sources(cases cases/*.cpp)
add_executable(tenon_bench_operators main.cpp coverage.cpp server.cpp trial.cpp ${cases})
target_include_directories(tenon_bench_operators PRIVATE .)
target_link_libraries(tenon_bench_operators PRIVATE tenon_bench_measures nlohmann_json::nlohmann_json)
tenon_set_warnings(tenon_bench_operators)
# The time goes into the library. -O1 is enough to inline its wrappers, which matter in the small cases.
set_source_files_properties(trial.cpp ${cases} PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(main.cpp coverage.cpp server.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # Its times would mean nothing.
  set_target_properties(tenon_bench_operators PROPERTIES EXCLUDE_FROM_ALL ON)
elseif(TENON_BUILD_TESTS)
  add_test(NAME bench.operator_coverage COMMAND tenon_bench_operators --coverage)
endif()
